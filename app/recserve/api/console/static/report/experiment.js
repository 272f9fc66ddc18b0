// One placement's experiment: the verdict, the variants, the days, and the way to keep a variant.

import { modelPath, post } from "../api.js";
import { h } from "../dom.js";
import { percent, when } from "../format.js";
import { go, modelLink } from "../navigation.js";
import { layered, readPlacement, savePlacement } from "../placements/saved.js";
import { action, ask, hint, labelled, panel, select, table } from "../widgets.js";
import { liftChart } from "./chart.js";
import { dayInWords, liftInWords, money, statusTag, whole } from "./figures.js";

const CHART_HELP =
  "The line is the lift in the rate so far, and the band is where the true lift very likely lies. While the band " +
  "takes in 0%, the difference may be chance. You may look every day.";

const liftOf = (at, ...figures) => (at ? liftInWords(...figures) : "control");

function variantsTable(label, variants) {
  const rate = (each, at) => ({
    Variant: each.variant,
    Rate: percent(each.rate),
    "Lift in rate": liftOf(at, each.lift, each.low, each.high),
    Lists: whole(each.lists),
    "Acted on": whole(each.acted),
    "Share of users": percent(each.share),
  });
  const revenue = (each, at) => ({
    Variant: each.variant,
    "Value per user": money(each.value_per_user),
    "Lift in value per user": liftOf(at, each.value_lift, each.value_low, each.value_high),
    Users: whole(each.users),
    Revenue: money(each.value),
  });
  return h(
    "div.stack.figures",
    table(label, variants.map(rate)),
    variants.some(({ value }) => value) && table(`${label}, revenue`, variants.map(revenue)),
  );
}

function overTime({ variants: [control, ...others], by_day }) {
  const days = by_day.filter(({ variants }) => variants.length);
  if (!days.length) return null;
  const charts = others.map(({ variant }, at) =>
    liftChart(
      `“${variant}” against “${control.variant}”`,
      days.map(({ day, variants }) => ({ day, ...variants[at + 1] })),
    ),
  );
  const lines = days.toReversed().flatMap(({ day, variants }) =>
    variants.map((each, at) => ({
      "Day (UTC)": dayInWords(day),
      Variant: each.variant,
      Lists: whole(each.lists),
      "Acted on": whole(each.acted),
      Rate: percent(each.rate),
      Revenue: money(each.value),
      "Lift so far": liftOf(at, each.lift, each.low, each.high),
    })),
  );
  return panel(
    "Over time",
    charts.some(Boolean)
      ? [hint(CHART_HELP), h("div.tiles.wide", charts)]
      : hint("The chart begins once about ten users have acted."),
    h("details", h("summary", "The days as a table"), h("div.figures", table("Days", lines))),
  );
}

/** End the experiment, and give everyone the options and the version of one variant. */
async function adopt(card, { placement, started, verdict }, name) {
  const saved = await readPlacement(card, placement);
  if (saved?.started !== started) throw new Error("This experiment has been changed or ended. Reload the page.");
  const [, own] = saved.variants.find(([variant]) => variant === name);
  const switches = own.version != null && own.version !== card.version;
  const confirmed = await ask(`Keep “${name}”?`, "End the experiment", [
    h("p", `Everyone gets its options in “${placement}”. The report keeps the result.`),
    switches && h("p", `Version ${own.version} goes live, for every list of this recommender.`),
    verdict.winner !== name && h("p", "The result does not show that it is the best."),
  ]);
  if (!confirmed) return;
  if (switches) await post(`${modelPath(card.name)}/activate`, { version: own.version });
  await savePlacement(card, placement, { options: layered(saved.options, own), variants: [] });
  go(modelLink(card.name, "placements", encodeURIComponent(placement)));
}

function adoption(card, result) {
  const { winner } = result.verdict;
  const choices = result.variants.map(({ variant }) => [
    variant,
    variant === winner ? `${variant} (the winner)` : variant,
  ]);
  const choice = select(choices, winner);
  const keep = action("Keep this variant", () => adopt(card, result, choice.value), winner ? ".primary" : "");
  return h("div.row.controls", labelled("End the experiment with", choice), keep);
}

export const verdictLine = (verdict) => h("p.summary", verdict.text);

/** `result` is the placement's entry in a report by day. */
export function experimentPanels(card, result) {
  const running = result.verdict && [
    panel(
      null,
      h("div.row", h("h2", "Verdict"), statusTag(result.verdict), hint(`Running since ${when(result.started)}`)),
      verdictLine(result.verdict),
      variantsTable("Variants", result.variants),
      adoption(card, result),
    ),
    overTime(result),
  ];
  const earlier = result.earlier.map(({ started, ended, verdict, variants }) =>
    h(
      "div.stack.tight",
      h("h3", `${when(started)} to ${when(ended)}`),
      verdictLine(verdict),
      variantsTable(`Variants until ${when(ended)}`, variants),
    ),
  );
  return [
    running || h("p", "No experiment is running here."),
    earlier.length > 0 && panel("Earlier experiments", earlier),
  ];
}
