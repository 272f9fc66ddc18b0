// How a model is doing: its age, and the work that has failed since.

import { h } from "./dom.js";
import { when } from "./format.js";
import { prose } from "./widgets.js";

const RELATIVE = new Intl.RelativeTimeFormat("en");
const UNITS = { day: 86_400, hour: 3600, minute: 60 };

export function ago(time) {
  const seconds = (Date.now() - new Date(time)) / 1000;
  const [unit, length] = Object.entries(UNITS).find(([, each]) => seconds >= each) ?? [];
  return unit ? RELATIVE.format(-Math.floor(seconds / length), unit) : "just now";
}

export const failureLine = (what, at, detail) =>
  h("p.failure", h("strong", what, " ", h("time", { datetime: at, title: when(at) }, ago(at)), ". "), prose(detail));

/** A line for each thing that is wrong with a model now. */
export function troubles({ failures, state }) {
  const what = (task) =>
    task === "fit" ? "The last fit failed" : `Background work (${task.replaceAll("_", " ")}) failed`;
  return [
    (failures ?? []).map(({ task, at, detail }) => failureLine(what(task), at, detail)),
    state?.refits_paused && h("p.hint", "Since the rollback, automatic refits wait until you next fit."),
  ];
}
