// The groups of a k-means model: each one's size, and its values in the data's own terms.

import { answerOf, csvButton } from "./asking.js";
import { h } from "./dom.js";
import { counted, percent, shown } from "./format.js";
import { hint, panel, table } from "./widgets.js";

const MOST_GROUPS = 60;
const FEW_FEATURES = 8;
const DATE = new Intl.DateTimeFormat("en-GB", { dateStyle: "medium", timeZone: "UTC" });

/** A feature is a column, or `column=value` for the share of rows in a category. */
export function featureValue(card, { times }, feature, value) {
  if (value == null) return null;
  if (times.includes(feature)) return DATE.format(1000 * value);
  return feature.includes("=") && !card.data.columns.features.includes(feature) ? percent(value) : shown(value);
}

export async function groupPanels(card) {
  const answer = await answerOf(card, { path: "centroids", method: "GET" }, {});
  const { features, centroids, sizes, descriptions } = answer;
  const overall = new Map(descriptions.flatMap((each) => each.features.map((trait) => [trait.feature, trait.overall])));
  const showsAll = features.length <= FEW_FEATURES && !card.data.columns.text;

  function groupPanel({ label, features: traits, terms }, group) {
    const values = showsAll ? features.map((feature, at) => ({ feature, value: centroids[group][at] })) : traits;
    const rows = values.map(({ feature, value }) => ({
      Column: feature.replace("=", ": "),
      "This group": featureValue(card, answer, feature, value),
      "All rows": featureValue(card, answer, feature, overall.get(feature)),
    }));
    const share = sizes[group] / card.data.rows;
    const members = { cluster: group, limit: sizes[group] };
    return panel(
      `Group ${group}: ${label}`,
      h(
        "div.stack.tight",
        h("progress", { value: share, "aria-hidden": "true" }),
        hint(`${counted(sizes[group], "row")} · ${percent(share)}`),
      ),
      rows.length > 0 && table(`Values of group ${group}`, rows),
      terms.length > 0 && h("p", terms.join(", ")),
      sizes[group] > 0 &&
        h("div.row", csvButton(card, { path: "assignments", method: "GET" }, members, "Download its rows")),
    );
  }

  const logged = card.params.log_columns ?? [];
  return [
    h("div.tiles.groups", descriptions.slice(0, MOST_GROUPS).map(groupPanel)),
    sizes.length > MOST_GROUPS &&
      hint(`These are the first ${MOST_GROUPS} of ${sizes.length} groups. The playground has them all.`),
    logged.length > 0 &&
      hint(
        `A few rows dwarf the rest in ${logged.join(", ")}, so rows were compared by ratio there. Those values are typical ones, and lie below the averages.`,
      ),
  ];
}
