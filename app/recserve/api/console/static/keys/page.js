// Scoped keys: the list, a form for a new one, and revocation.

import { get, post, remove } from "../api.js";
import { fill, h, load } from "../dom.js";
import { when } from "../format.js";
import { action, ask, codeBlock, form, hint, labelled, panel, select } from "../widgets.js";

const PATH = "/v1/keys";
const SCOPES = { read: "Ask for lists and predictions", event: "Send events", api: "Do everything" };

const nameOf = ({ label, id }) => label || `Key ${id}`;

function reach(models) {
  if (models === "*") return "every model";
  return models.endsWith("*") ? `models that start with “${models.slice(0, -1)}”` : `the model “${models}”`;
}

function tile(key, revoke) {
  const limit = key.max_requests_per_second && ` · at most ${key.max_requests_per_second} requests a second`;
  return h(
    "article.panel.stack",
    { "aria-label": nameOf(key) },
    h("h2", nameOf(key)),
    h("p", `${SCOPES[key.scope]}, for ${reach(key.models)}`),
    hint(`Made on ${when(key.created_at)}`, limit),
    h(
      "div.row",
      action("Revoke", () => revoke(key), ".danger"),
    ),
  );
}

function newKeyForm(models, made) {
  const label = h("input", { maxlength: 200 });
  const scope = select(Object.entries(SCOPES), "read");
  const names = h("input", {
    required: true,
    list: "key-models",
    "data-field": "models",
    autocapitalize: "off",
    spellcheck: "false",
  });
  const rate = h("input", { type: "number", min: 0.001, max: 1e9, step: "any", placeholder: "The server's limit" });
  const submit = h("button.primary", "Make the key");
  async function make() {
    if (submit.ariaDisabled) return;
    submit.ariaDisabled = "true";
    const key = await post(PATH, {
      scope: scope.value,
      models: names.value.trim(),
      label: label.value.trim() || null,
      max_requests_per_second: rate.value ? Number(rate.value) : null,
    }).finally(() => (submit.ariaDisabled = null));
    element.reset();
    await made(key);
  }
  const element = form(
    make,
    h(
      "div.fields",
      labelled("Label", label, "What it is for, or who has it."),
      labelled("It may", scope),
      labelled("Models", names, "A name, a start such as acme-*, or * for all."),
      labelled("Requests a second", rate),
    ),
    h(
      "datalist",
      { id: "key-models" },
      models.map(({ name }) => h("option", { value: name })),
    ),
    h("div.row", submit),
  );
  return element;
}

export async function keysPage() {
  const heading = h("h1", { tabindex: -1 }, "Keys");
  let keys;
  try {
    ({ keys } = await get(PATH));
  } catch (error) {
    if (error.status !== 403) throw error;
    const advice = "Only one of the server's own keys can. To enter one, choose “Forget key”.";
    return [heading, panel("Your key cannot manage keys", h("p", advice))];
  }
  const { models } = await get("/v1/models");
  const [secret, list] = [h("div.outcome", { tabindex: -1 }), h("div.tiles")];
  const tiles = (all) =>
    all.length ? all.toReversed().map((key) => tile(key, revoke)) : hint("There are no keys yet.");
  const reload = () => load(list, async () => tiles((await get(PATH)).keys));
  let shownId;

  function made(key) {
    shownId = key.id;
    const warning = h("p", "Copy it now. The server keeps only its hash, so it cannot be shown again.");
    fill(secret, panel(`${nameOf(key)} is ready`, warning, codeBlock("New key", key.key))).focus();
    return reload();
  }

  async function revoke(key) {
    const words = h("p", "It stops working at once, and so do the tokens that it made. This cannot be undone.");
    if (!(await ask(`Revoke “${nameOf(key)}”?`, "Revoke", words, ".danger"))) return;
    await remove(`${PATH}/${key.id}`);
    if (key.id === shownId) fill(secret);
    await reload();
    heading.focus();
  }

  return [
    heading,
    hint("Give each program or customer a key that reaches only its own models. The server's own keys are not listed."),
    panel("New key", newKeyForm(models, made)),
    secret,
    fill(list, tiles(keys)),
  ];
}
