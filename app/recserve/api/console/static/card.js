// A model's card in plain words, and its picture.

import { modelPath, send } from "./api.js";
import { h, later } from "./dom.js";
import { counted, isObject, percent, shown } from "./format.js";
import { groupPanels } from "./groups.js";
import { ago } from "./health.js";
import { action, hint, notes, panel, prose, saveFile, scrolling, table } from "./widgets.js";

export const FAMILIES = {
  knn: "Nearest neighbours",
  kmeans: "Groups",
  tfidf: "Keywords and search",
  lfm: "Latent factors",
  recommender: "Live recommender",
};

const score = (name, title, means, baseline, against) => ({ name, title, means, baseline, against });
const NDCG = "NDCG@10 on held-out events. Higher is better.";
const SCORES = [
  score("accuracy", "Right answers", "Accuracy on held-out rows.", "baseline_accuracy", "Commonest class"),
  score("auc", "Telling the two classes apart", "AUC on held-out rows. 1 is perfect.", "guessing", "Guessing"),
  score("ndcg", "Quality of the lists", NDCG, "popular_ndcg", "Popular items"),
  score("repeat_ndcg", "Quality of “buy again”", NDCG, "repeat_frequent_ndcg", "Most bought"),
  score("together_ndcg", "Completing a basket", NDCG, "together_popular_ndcg", "Popular items"),
  score("rmse", "Typical error", "RMSE on held-out rows. Lower is better.", "baseline_rmse", "Plain averages"),
  score("silhouette", "Distinct groups", "Silhouette. Higher is better.", "baseline_silhouette", "No real groups"),
  score("mrr", "Quality of search", "Mean reciprocal rank. Higher is better.", "baseline_mrr", "Classic TF-IDF"),
];

/** An error is in the data's own unit. The other scores have three decimals, as in the summary. */
function written(name, value) {
  if (name === "accuracy") return percent(value);
  return name === "rmse" ? shown(value) : value.toFixed(3);
}

/** The summary's first sentence, and the rest. */
export function summaryParts({ summary }) {
  const [first, ...rest] = prose(summary).split(/(?<=\.) (?=[A-Z])/);
  return [first, rest.join(" ")];
}

export function facts({ version, created_at, data, state }) {
  const sizes = state ? [counted(state.events, "event"), counted(state.items, "item")] : [counted(data.rows, "row")];
  return [version ? `version ${version}, fitted ${ago(created_at)}` : "not fitted yet", ...sizes].join(" · ");
}

/** The server's own tests of whether the model beats its baselines by more than chance. */
export function verdict({ metrics }) {
  const tests = Object.keys(metrics)
    .filter((name) => /(^|_)(beats|better_than)_/.test(name))
    .map((name) => metrics[name]);
  if (!tests.length) return null;
  if (tests.every(Boolean)) return h("span.tag.good", "Beats the baseline");
  return h("span.tag.warning", tests.some(Boolean) ? "Beats some baselines" : "No better than the baseline");
}

const scoresOf = ({ metrics }) => SCORES.filter(({ name }) => metrics[name] != null);

export const scoreLine = (card) =>
  scoresOf(card)
    .map(({ name, title }) => `${title}: ${written(name, card.metrics[name])}`)
    .join(" · ");

// After a replay, the lists have a harder baseline than popularity.
const COUNTERS = { baseline: "counters_ndcg", against: "Live counters" };

function scorePanel({ name, title, means, ...plain }, metrics) {
  const { baseline, against } = name === "ndcg" && metrics.counters_ndcg != null ? COUNTERS : plain;
  const max = name === "accuracy" || name === "auc" ? 1 : Math.max(metrics[name], metrics[baseline] ?? 0) || 1;
  const bar = (label, value, style) =>
    value != null && [
      h("span", label),
      h(`progress${style}`, { value, max, "aria-hidden": "true" }),
      h("strong", written(name, value)),
    ];
  return panel(
    title,
    h("div.bars", bar("This model", metrics[name], ""), bar(against, metrics[baseline], ".plain")),
    hint(means),
  );
}

const classRows = (scores) =>
  scores.map(({ label, support, recall, precision }) => ({
    Class: label,
    Rows: support,
    Recall: percent(recall),
    Precision: percent(precision),
  }));

const classPanel = (scores) =>
  panel(
    "Each class",
    table("Each class", classRows(scores)),
    hint("Recall is the share of a class's rows that were found. Precision is how often that answer was right."),
  );

function entries(object) {
  const isTable = (value) => Array.isArray(value) && isObject(value[0]);
  const entry = ([name, value]) => [
    h("dt", name),
    h("dd", isTable(value) ? table(name, value) : shown(value) || "none"),
  ];
  return h("dl", Object.entries(object).map(entry));
}

async function picture({ name }) {
  const isNarrow = matchMedia("(max-width: 48rem)").matches;
  const fields = { columns: isNarrow ? 1 : 2 };
  // An <img> cannot send the key.
  const { response } = await send({ method: "GET", path: `${modelPath(name)}/plot`, fields });
  const src = URL.createObjectURL(response);
  const image = h(isNarrow ? "img.plot.narrow" : "img.plot", {
    src,
    alt: `Charts of the fit of ${name}`,
    onload: () => URL.revokeObjectURL(src),
  });
  return [
    scrolling("Picture", image),
    h(
      "div.row",
      action("Download SVG", () => saveFile(response, `${name}.svg`)),
    ),
  ];
}

export function overview(card) {
  const { rows, users, items, columns, notes: remarks } = card.data;
  const isRecommender = card.family === "recommender";
  const sizes = isRecommender && rows > 0 && [counted(rows, "event"), counted(users, "user"), counted(items, "item")];
  const [, method] = summaryParts(card);
  const folded = (title, object) => h("details", h("summary", title), entries(object));
  return [
    card.family === "kmeans" && later(() => groupPanels(card)),
    h(
      "div.tiles.wide",
      scoresOf(card).map((each) => scorePanel(each, { guessing: 0.5, ...card.metrics })),
      card.metrics.per_class && classPanel(card.metrics.per_class),
    ),
    h(
      "div.tiles.wide",
      isRecommender && method && panel("How it was scored", h("p", method)),
      panel("What it was fitted on", sizes ? h("p", sizes.join(" · ")) : entries(columns), notes(remarks)),
    ),
    card.version > 0 &&
      panel(
        "Picture",
        later(() => picture(card)),
      ),
    panel("In detail", folded("Parameters", card.params), folded("All scores", card.metrics)),
  ];
}
