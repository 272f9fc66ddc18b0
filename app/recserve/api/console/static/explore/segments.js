// A recommender's segments.

import { answerOf, codeOf, csvButton } from "../asking.js";
import { h } from "../dom.js";
import { counted, percent } from "../format.js";
import { itemLink, loadCatalogue } from "../items/catalogue.js";
import { allPagesButton } from "../items/downloads.js";
import { hint, panel } from "../widgets.js";

const SEGMENTS = { path: "segments", method: "GET" };
const ITEMS_SHOWN = 5;
const USERS_AT_ONCE = 10_000;

export async function segmentsTab(card) {
  const [{ segments }, catalogue] = await Promise.all([answerOf(card, SEGMENTS, {}), loadCatalogue(card)]);
  if (!segments.length)
    return panel(
      "No segments yet",
      hint("A fit finds groups of users with like tastes, once there are enough events."),
    );
  await catalogue.include(segments.flatMap(({ items }) => items.slice(0, ITEMS_SHOWN)));
  const users = segments.reduce((sum, { size }) => sum + size, 0);
  const line = (item) => h("li", h("a.item-link", { href: itemLink(card, item) }, catalogue.label(item)));
  const view = ({ id, size, name, items }) =>
    panel(
      name,
      hint(`Segment ${id} · ${counted(size, "user")} at the last fit · ${percent(size / users)}`),
      h("progress", { value: size, max: users, "aria-hidden": "true" }),
      h("ul.records", items.slice(0, ITEMS_SHOWN).map(line)),
      h(
        "div.row.last",
        allPagesButton(card, `segments/${id}/users`, { n: USERS_AT_ONCE }, "Download its users", `segment-${id}`),
      ),
    );
  return [
    h(
      "div.row.spread",
      hint("Groups of users with like tastes, and the items that set each apart."),
      csvButton(card, SEGMENTS, {}),
    ),
    h("div.tiles", segments.map(view)),
    codeOf(card, SEGMENTS, {}),
  ];
}
