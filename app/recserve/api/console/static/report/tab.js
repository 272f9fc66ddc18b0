// A recommender's report: every placement's figures, or one placement's experiment.

import { answerOf, codeOf, csvButton } from "../asking.js";
import { fill, h, load } from "../dom.js";
import { counted, percent } from "../format.js";
import { modelLink } from "../navigation.js";
import { hint, labelled, panel, select, table } from "../widgets.js";
import { experimentPanels, verdictLine } from "./experiment.js";
import { liftInWords, money, statusTag, whole } from "./figures.js";

const REPORT = { path: "report", method: "GET" };
const MOST_DAYS = 366;
const HELP =
  "A list is acted on when your shop sends an event for one of its items and quotes the list's id. " +
  "Revenue adds up the values of those events.";

function overview(card, placements) {
  if (!placements.length) return panel(null, h("p", "No lists were served in this time."), hint(HELP));
  const hasRevenue = placements.some(({ value }) => value);
  const hasHoldout = card.params.holdout > 0 || placements.some(({ holdout }) => holdout.lists);
  const line = (entry) => ({
    Placement: entry.placement,
    "Lists served": whole(entry.lists),
    "Acted on": whole(entry.acted),
    Rate: percent(entry.rate),
    Revenue: hasRevenue ? money(entry.value) : null,
    "Catalogue shown": percent(entry.coverage),
    "Lift over popular items": hasHoldout ? liftInWords(entry.lift, entry.low, entry.high) : null,
  });
  const experiment = ({ placement, verdict, earlier }) =>
    h(
      "article.panel.stack.tile",
      h(
        "div.row.spread",
        h(
          "h2",
          h("a", { href: modelLink(card.name, "report", encodeURIComponent(placement)) }, `Experiment in ${placement}`),
        ),
        verdict ? statusTag(verdict) : h("span.tag", "Ended"),
      ),
      verdict ? verdictLine(verdict) : hint(counted(earlier.length, "earlier experiment")),
      verdict && h("p.more", "See it by day, and keep a variant ›"),
    );
  const tested = placements.filter(({ verdict, earlier }) => verdict || earlier.length);
  return [
    panel("Are the lists acted on?", hint(HELP), h("div.figures", table("Report", placements.map(line)))),
    tested.length > 0 && h("div.tiles.wide", tested.map(experiment)),
  ];
}

export function reportTab(card, placement) {
  const periods = [1, 7, 30, 90, MOST_DAYS].map((count) => [count, count > 1 ? counted(count, "day") : "Today"]);
  const days = select(periods, 30, { onchange: show });
  const goal = select([["", "Any positive event"]], "", { onchange: show });
  const [result, download, code] = [h("div.stack"), h("div.row"), h("div")];

  function show() {
    const period = placement ? { days: MOST_DAYS, by: "day" } : { days: Number(days.value) };
    const fields = { ...period, ...(goal.value && { goal: [goal.value] }) };
    fill(download, csvButton(card, REPORT, fields));
    fill(code, codeOf(card, REPORT, fields));
    load(result, async () => {
      const { placements, goals } = await answerOf(card, REPORT, fields);
      if (goal.length === 1) goal.append(...goals.map((name) => h("option", { value: name }, name)));
      if (!placement) return overview(card, placements);
      return experimentPanels(card, placements.find((each) => each.placement === placement) ?? { earlier: [] });
    });
  }

  show();
  const trail = placement && [
    h("div.row", h("a", { href: modelLink(card.name, "report") }, "Whole report"), "›", h("h2", placement)),
    h("a", { href: modelLink(card.name, "placements", encodeURIComponent(placement)) }, "Edit the placement"),
  ];
  return [
    placement ? h("div.row.spread", trail) : null,
    h("div.row.controls", !placement && labelled("Period", days), labelled("Goal", goal), download),
    result,
    code,
  ];
}
