// A recommender's segments and its report.

import { answerOf, codeOf, csvButton } from "./asking.js";
import { loadCatalogue } from "./catalogue.js";
import { fill, h, load } from "./dom.js";
import { counted, percent } from "./format.js";
import { hint, labelled, panel, prose, select, table } from "./widgets.js";

const SEGMENTS = { path: "segments", method: "GET" };
const REPORT = { path: "report", method: "GET" };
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

function liftInWords({ lift, low, high }) {
  if (lift == null) return "too little data";
  const range = `${percent(lift)} (${percent(low)} to ${percent(high)})`;
  return low > 0 || high < 0 ? range : `${range}, which may be chance`;
}

export function reportTab(card) {
  const days = select(
    [1, 7, 30, 90, 366].map((count) => [count, counted(count, "day")]),
    30,
    { onchange: show },
  );
  const [result, code] = [h("div.stack"), h("div")];
  const line = (entry) => ({
    Placement: entry.placement,
    "Lists served": entry.lists,
    "Acted on": entry.acted,
    Rate: percent(entry.rate),
    "Items shown": percent(entry.coverage),
    "Lift over popular items (95% interval)":
      card.params.holdout || entry.lift != null ? liftInWords(entry) : "no holdout",
  });
  function show() {
    const fields = { days: Number(days.value) };
    fill(code, codeOf(card, REPORT, fields));
    load(result, async () => {
      const { placements } = await answerOf(card, REPORT, fields);
      if (!placements.length) return h("p", "No lists were served in this time.");
      return [table("Report", placements.map(line)), h("div.row", csvButton(card, REPORT, fields))];
    });
  }
  show();
  const help =
    "A list is acted on when an event quotes its `recommendation_id`. To measure a lift, set a `holdout`: " +
    "a share of users who get popular items. Lists tried here count under `console`.";
  return [panel("Are the lists acted on?", hint(prose(help)), h("div.fields", labelled("Period", days)), result), code];
}
