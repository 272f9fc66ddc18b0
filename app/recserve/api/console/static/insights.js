// A recommender's segments.

import { answerOf, codeOf, csvButton } from "./asking.js";
import { loadCatalogue } from "./catalogue.js";
import { h } from "./dom.js";
import { counted, percent } from "./format.js";
import { hint, panel } from "./widgets.js";

const SEGMENTS = { path: "segments", method: "GET" };
const ITEMS_SHOWN = 5;

export async function segmentsTab(card) {
  const [{ segments }, catalogue] = await Promise.all([answerOf(card, SEGMENTS, {}), loadCatalogue(card)]);
  if (!segments.length)
    return panel(
      "No segments yet",
      hint("A fit finds groups of users with like tastes, once there are enough events."),
    );
  await catalogue.include(segments.flatMap(({ items }) => items.slice(0, ITEMS_SHOWN)));
  const users = segments.reduce((sum, { size }) => sum + size, 0);
  const view = ({ id, size, name, items }) =>
    panel(
      name,
      hint(`Segment ${id} · ${counted(size, "user")} · ${percent(size / users)}`),
      h("progress", { value: size, max: users, "aria-hidden": "true" }),
      h(
        "ul.notes",
        items.slice(0, ITEMS_SHOWN).map((item) => h("li", catalogue.title(item))),
      ),
    );
  return [
    h(
      "div.row.spread",
      hint("Groups of users with like tastes, and the items that set each apart."),
      csvButton(card, SEGMENTS, {}),
    ),
    h("div.tiles.four", segments.map(view)),
    codeOf(card, SEGMENTS, {}),
  ];
}
