// The terms of a score, in words.

import { h } from "./dom.js";
import { LABELS } from "./signals.js";

const MOST_SOURCES = 2;
const MOST_SIGNALS = 3;
// Beside the strongest reason, a much weaker one would mislead.
const LEAST_SHARE = 1 / 3;

/** What raised the score most, summed over the terms that share a key. */
function strongest(because, keyOf, most) {
  const sums = new Map();
  for (const term of because) sums.set(keyOf(term), (sums.get(keyOf(term)) ?? 0) + term.contribution);
  sums.delete(undefined);
  const least = LEAST_SHARE * Math.max(0, ...sums.values());
  return [...sums]
    .filter(([, sum]) => sum > least)
    .sort((a, b) => b[1] - a[1])
    .slice(0, most)
    .map(([key]) => key);
}

export function reasons(because, title) {
  const sources = strongest(because, (term) => term.item, MOST_SOURCES);
  const signals = strongest(because, (term) => LABELS[term.signal] ?? term.signal, MOST_SIGNALS);
  const named = (id, at) => [
    at > 0 && " and ",
    h("em", title(id, because.find((term) => term.item === id).attributes)),
  ];
  return h(
    "p.reasons",
    sources.length > 0 && h("span", "Because of ", sources.map(named)),
    h("span.hint", signals.join(" · ")),
  );
}
