// The answer of `why`, as sentences with titles.

import { h } from "../dom.js";
import { LABELS } from "../signals.js";
import { hint } from "../widgets.js";

const MOST_NAMED = 3;
// Beside the strongest reason, a much weaker one would mislead.
const LEAST_SHARE = 1 / 3;
const LIST_LENGTH = 10;

const OBJECTIONS = {
  deleted: () => "it was deleted from the catalogue",
  hidden: () => "it is hidden",
  catalogue_only: () => "it is known only from events, and this recommender lists only items of its catalogue",
  disliked: ({ who }) => `${who} disliked or returned it`,
  seen: ({ who }) => `${who} has already had it`,
  unseen: ({ who }) => `this list has only what ${who} has had before`,
  exclude: () => "this list leaves it out by name",
  only: () => "it is not among the items that this list ranks",
  filter: () => "it does not pass the filters",
  group: ({ variant }) => `its variant ${variant} is listed in its place`,
  max_per: ({ attribute = "value of an attribute" }) => `the list has its share of items with the same ${attribute}`,
};
const MOVERS = {
  pin: "Pinned items",
  promote: "Promoted items",
  explore: "Exploring",
  rotate: "The daily rotation",
  diversity: "Diversity",
  max_per: "A cap on alike items",
};

/** What raised the score most, summed over the terms that share a key. */
function strongest(because, keyOf) {
  const sums = new Map();
  for (const term of because) sums.set(keyOf(term), (sums.get(keyOf(term)) ?? 0) + term.contribution);
  sums.delete(undefined);
  const least = LEAST_SHARE * Math.max(0, ...sums.values());
  return [...sums]
    .filter(([, sum]) => sum > least)
    .sort((a, b) => b[1] - a[1])
    .slice(0, MOST_NAMED)
    .map(([key]) => key);
}

const place = (rank) => `number ${rank.toLocaleString("en")}`;
const joined = (words) => new Intl.ListFormat("en").format(words);

/** `fields` are those of the request. */
export async function whyInWords(catalogue, { item, user, n = LIST_LENGTH }, answer) {
  const { excluded, variant, attribute, rank, moved_by, rank_by_score, because = [], holdout } = answer;
  const sources = strongest(because, (term) => term.item);
  await catalogue.include([item, ...sources, ...(variant ? [variant] : [])]);
  const quoted = (id) => `“${catalogue.title(id)}”`;
  const [title, who] = [h("strong", catalogue.title(item)), user ? `user ${user}` : "this visitor"];
  if (excluded) {
    const objection = OBJECTIONS[excluded]({ who, attribute, variant: variant && quoted(variant) });
    return h("p", title, ` is not listed, because ${objection}.`);
  }
  const standing = rank <= n ? ` is ${place(rank)} in the list.` : ` is ${place(rank)}, and the list shows the first ${n}.`;
  const signals = strongest(because, (term) => LABELS[term.signal]);
  return [
    h(
      "p",
      title,
      standing,
      moved_by && ` ${MOVERS[moved_by]} moved it from ${place(rank_by_score)}.`,
      holdout && ` User ${user} is in the holdout, and gets popular items whatever they chose before.`,
      sources.length > 0 && ` What speaks for it most is ${joined([...new Set(sources.map(quoted))])}.`,
    ),
    signals.length > 0 && hint(`Its score comes mostly from: ${signals.join(" · ")}`),
  ];
}
