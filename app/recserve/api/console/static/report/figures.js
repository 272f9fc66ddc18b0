// The report's figures as people read them.

import { h } from "../dom.js";

const SIGNED = new Intl.NumberFormat("en", {
  style: "percent",
  minimumFractionDigits: 1,
  signDisplay: "exceptZero",
  roundingMode: "halfEven",
});
const MONEY = new Intl.NumberFormat("en", { minimumFractionDigits: 2, maximumFractionDigits: 2 });
const STATUSES = {
  too_early: ["Too early", ""],
  undecided: ["No winner yet", ""],
  winner: ["Has a winner", ".good"],
  mixed: ["Mixed", ".warning"],
  no_difference: ["No difference", ""],
};

export const whole = (count) => count.toLocaleString("en");
export const money = (value) => (value == null ? "–" : MONEY.format(value));
export const dayInWords = (day) =>
  new Date(day).toLocaleDateString([], { month: "short", day: "numeric", timeZone: "UTC" });

export function liftInWords(lift, low, high) {
  if (low == null) return "too little data";
  if (lift == null || high == null) return `at least ${SIGNED.format(low)}`;
  return `${SIGNED.format(lift)} (${SIGNED.format(low)} to ${SIGNED.format(high)})`;
}

export function statusTag({ status }) {
  const [words, style] = STATUSES[status];
  return h(`span.tag${style}`, words);
}
