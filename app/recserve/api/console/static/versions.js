// Versions: rolling back, fitting another, and deleting.

import { familyPath, get, modelPath, post, remove } from "./api.js";
import { scoreLine, summaryParts } from "./card.js";
import { fill, h } from "./dom.js";
import { counted, when } from "./format.js";
import { AS_JOB, follow, progressBar } from "./jobs.js";
import { go, modelLink, refresh } from "./navigation.js";
import { action, ask, hint, panel } from "./widgets.js";

export async function versionsTab(card) {
  const { versions } = await get(`${modelPath(card.name)}/versions`);
  const fromFile = h(
    "a.button",
    { href: `#/new/${card.name}` },
    card.state ? "Add events from a file" : "Fit a new version from a file",
  );
  return [
    h("div.row", fromFile, card.state && refitButton(card)),
    versions.map((version) => versionPanel(version, card)),
    h(
      "div.row",
      action("Delete this model", () => deleteModel(card), ".danger"),
    ),
  ];
}

/** Fits a recommender on the events and items that it has. */
export function refitButton(card) {
  const place = h("div.outcome");
  async function refit() {
    const progress = progressBar(`Fitting ${card.name}`);
    fill(place, progress.element);
    try {
      await follow(await post(`${familyPath(card)}/fit`, {}, { headers: AS_JOB }), progress);
    } finally {
      fill(place);
    }
    if (place.isConnected) go(modelLink(card.name, "versions"));
  }
  return [action("Fit again now", refit), place];
}

function versionPanel(card, live) {
  const { name, version } = card;
  const activate = () => post(`${modelPath(name)}/activate`, { version }).then(refresh);
  async function deleteVersion() {
    if (!(await ask(`Delete version ${version}?`, "Delete", h("p", "This cannot be undone."), ".danger"))) return;
    await remove(`${modelPath(name)}/versions/${version}`);
    refresh();
  }
  const status = card.live
    ? h("span.tag.good", "Live")
    : card.promoted === false && h("span.tag.warning", "Not promoted");
  const activation = `${version < live.version ? "Roll back" : "Switch"} to version ${version}`;
  const [result, more] = summaryParts(card);
  const size = counted(card.data.rows, live.state ? "event" : "row");
  return panel(
    null,
    h(
      "div.row",
      h("h2", `Version ${version}`),
      status,
      hint(`${when(card.created_at)} · ${size} · fitted in ${counted(Math.ceil(card.fit_seconds), "second")}`),
    ),
    h("p", h("strong", scoreLine(card))),
    h("p", result),
    more && h("details", h("summary", "More about this fit"), h("p", more)),
    !card.live &&
      h("div.row", action(activation, activate), action(`Delete version ${version}`, deleteVersion, ".danger")),
  );
}

async function deleteModel({ name, state }) {
  const lost = state
    ? `All its versions, ${counted(state.events, "event")} and ${counted(state.items, "item")}`
    : "All its versions";
  if (!(await ask(`Delete ${name}?`, "Delete", h("p", `${lost} go with it. This cannot be undone.`), ".danger")))
    return;
  await remove(modelPath(name), { purge: true });
  go("#/");
}
