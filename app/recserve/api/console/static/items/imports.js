// The requests that added a recommender's events, and undoing one.

import { familyPath, remove } from "../api.js";
import { answerOf, codeOf } from "../asking.js";
import { h, load } from "../dom.js";
import { counted, when } from "../format.js";
import { modelLink } from "../navigation.js";
import { refitButton } from "../versions.js";
import { action, ask, button, hint, labelled, panel, select } from "../widgets.js";
import { redrawWith, takeReceipt } from "./receipt.js";

const IMPORTS = { path: "imports", method: "GET", iterates: true };
const PAGE_SIZE = 25;
const SIZES = [
  [2, "Imports of 2 events or more"],
  [100, "Imports of 100 events or more"],
  [1, "Every request, single events too"],
];

const day = (time) => new Date(time).toLocaleDateString([], { dateStyle: "medium", timeZone: "UTC" });

/** Asks first. Afterwards it shows the list of imports, with what was deleted. */
export function undoButton(card, { import_id, events }) {
  async function undo() {
    const question = h("p", `This deletes its ${counted(events, "event")}. To get them back, add the file again.`);
    if (!(await ask("Undo this import?", "Delete the events", question, ".danger"))) return;
    const { deleted, revision } = await remove(`${familyPath(card)}/events`, { import_id });
    if (location.hash !== modelLink(card.name, "imports")) history.pushState(null, "", modelLink(card.name, "imports"));
    redrawWith(
      revision,
      h("p", h("strong", deleted ? `Deleted ${counted(deleted, "event")}.` : "These events were already deleted.")),
      deleted > 0 && [
        hint("A version that was fitted on them keeps what it learned until the next fit."),
        h("div.row", refitButton(card)),
      ],
    );
  }
  return action("Undo", undo, ".danger");
}

function importView(card, entry) {
  const { import_id, received_at, events, users, items, oldest, newest } = entry;
  const span = oldest && [...new Set([day(oldest), day(newest)])].join(" to ");
  const facts = [counted(users, "user"), counted(items, "item"), span && `dated ${span}`, import_id];
  const title = h("p", h("strong", counted(events, "event")), `, added ${when(received_at)}`);
  return h("li", h("div", title, hint(facts.filter(Boolean).join(" · "))), undoButton(card, entry));
}

export function importsTab(card) {
  const receipt = takeReceipt();
  const size = select(SIZES, 2, { onchange: () => show() });
  const list = h("div.stack");
  function show(cursor, earlier = []) {
    const fields = { min_events: Number(size.value), limit: PAGE_SIZE, ...receipt.fresh, ...(cursor && { cursor }) };
    return load(list, async () => {
      const { imports, next } = await answerOf(card, IMPORTS, fields);
      const all = [...earlier, ...imports];
      if (!all.length) return h("p", card.state.events ? "No import is that large." : "There are no events yet.");
      async function older() {
        await show(next, all);
        list.querySelectorAll("li > button")[all.length]?.focus();
      }
      return [
        h(
          "ul.records",
          all.map((entry) => importView(card, entry)),
        ),
        next && h("div.row", button("Show older ones", older)),
      ];
    });
  }
  show();
  const help = "Each request that added events, newest first. The counts are of the events that are still stored.";
  return [
    receipt.element,
    panel("Imports", hint(help), h("div.fields", labelled("Show", size)), list),
    codeOf(card, IMPORTS, { min_events: 2 }),
  ];
}
