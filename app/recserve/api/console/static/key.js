// The API key. It is kept for this tab alone, and is never put in an address or a snippet.

import { h } from "./dom.js";
import { ask, labelled } from "./widgets.js";

const STORED_AS = "recserve.key";
const forgetButton = document.getElementById("forget-key");
const REFUSALS = {
  401: "The server does not know that key. It may be mistyped, revoked or expired.",
  403: "That key may not manage models. The console needs an admin key.",
};
let asking = null;

export const key = () => sessionStorage.getItem(STORED_AS);

/** Resolves to whether a key was entered. Requests that are refused together share one question. */
export function askForKey(status) {
  asking ??= question(REFUSALS[status]).finally(() => (asking = null));
  return asking;
}

async function question(refusal) {
  const input = h("input", { type: "password", required: true, autocomplete: "off", autofocus: true });
  const entered = await ask("This server needs a key", "Use this key", [
    key() && h("p.problem", { role: "alert" }, refusal),
    labelled(
      "API key",
      input,
      "The key that the server printed when it started, or an admin key from whoever runs it.",
    ),
  ]);
  if (entered) sessionStorage.setItem(STORED_AS, input.value.trim());
  forgetButton.hidden = !key();
  return entered;
}

forgetButton.hidden = !key();
forgetButton.addEventListener("click", () => {
  sessionStorage.removeItem(STORED_AS);
  location.reload();
});
