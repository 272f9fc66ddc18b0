// Choosing a user. Users have no names, so the field offers the ids of some.

import { familyPath, get } from "../api.js";
import { fill, h } from "../dom.js";
import { button, labelled } from "../widgets.js";

const EVENTS_SAMPLED = 2000;
const USERS_OFFERED = 50;

const samples = new WeakMap();

/** The users of the first events. */
export function someUsers(card) {
  if (!samples.has(card)) {
    const usersOf = ({ events }) => [...new Set(events.map((event) => event.user))].filter((user) => user != null);
    // An id can still be typed if the sample does not come.
    samples.set(
      card,
      get(`${familyPath(card)}/events`, { limit: EVENTS_SAMPLED }).then(usersOf, () => []),
    );
  }
  return samples.get(card);
}

/** Gives {element, read, set}. `onchange` follows the buttons; typing raises `input` events, as in any field. */
export function userField(card, { value = "", onchange } = {}) {
  const input = h("input", { value, placeholder: "A new visitor", autocapitalize: "off", autocomplete: "off" });
  const field = labelled("User", input);
  const offered = h("datalist", { id: `${input.id}-users` });
  input.dataset.field = "user";
  input.setAttribute("list", offered.id);
  someUsers(card).then((users) =>
    fill(
      offered,
      users.slice(0, USERS_OFFERED).map((value) => h("option", { value })),
    ),
  );
  const set = (id = "") => (input.value = id);
  function choose(id) {
    set(id);
    onchange?.(id);
  }
  async function next() {
    const users = await someUsers(card);
    choose(users[(users.indexOf(input.value) + 1) % users.length]);
  }
  const buttons = h(
    "div.row",
    button("Next user", next),
    button("New visitor", () => choose()),
  );
  return {
    element: h("div.stack.tight", field, offered, buttons),
    read: () => (input.value ? { user: input.value } : {}),
    set,
  };
}
