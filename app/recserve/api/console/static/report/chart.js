// A variant's lift over the days, as a line within the band of its interval.

import { h } from "../dom.js";
import { dayInWords, liftInWords } from "./figures.js";

// The first days' intervals can be so wide that the rest would be a thread. This many times the last one's is shown.
const WIDEST = 3;
const TICK = new Intl.NumberFormat("en", { style: "percent", signDisplay: "exceptZero", maximumFractionDigits: 1 });

function shape(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

/** Round values, evenly spaced, from the highest down. They take in both ends. */
function ticks(low, high) {
  const power = 10 ** Math.floor(Math.log10((high - low) / 5));
  const step = power * [1, 2, 5, 10].find((times) => times * power >= (high - low) / 5);
  const [top, bottom] = [Math.ceil(high / step), Math.floor(low / step)];
  return Array.from({ length: top - bottom + 1 }, (_, at) => (top - at) * step);
}

/** `days` are {day, lift, low, high}, oldest first. Gives nothing while no day has an interval. */
export function liftChart(title, days) {
  const known = days.filter(({ lift, high }) => lift != null && high != null);
  if (!known.length) return null;
  const [first, last] = [known[0], known.at(-1)];
  const reach = (WIDEST * (last.high - last.low)) / 2;
  const marks = ticks(
    Math.min(0, ...known.map(({ lift, low }) => Math.min(lift, Math.max(low, last.lift - reach)))),
    Math.max(0, ...known.map(({ lift, high }) => Math.max(lift, Math.min(high, last.lift + reach)))),
  );
  const [start, length] = [Date.parse(first.day), Date.parse(last.day) - Date.parse(first.day)];
  const x = (day) => (length ? (100 * (Date.parse(day) - start)) / length : 50);
  const y = (value) => (100 * (marks[0] - value)) / (marks[0] - marks.at(-1));
  // One day is drawn as a bar, since a band needs two.
  const points = (name) =>
    length ? known.map((each) => `${x(each.day)},${y(each[name])}`) : [47, 53].map((at) => `${at},${y(last[name])}`);
  const width = 100 / known.length;
  const tip = ({ day, lift, low, high }) =>
    shape(
      "rect",
      { class: "day", x: x(day) - width / 2, width, height: 100 },
      shape("title", {}, `${dayInWords(day)}: ${liftInWords(lift, low, high)}`),
    );
  const description = `${title}: ${liftInWords(last.lift, last.low, last.high)} by ${dayInWords(last.day)}`;
  const plot = shape(
    "svg",
    { viewBox: "0 0 100 100", preserveAspectRatio: "none", role: "img", "aria-label": description },
    ...marks.map((mark) => shape("line", { class: mark ? "grid" : "zero", x2: 100, y1: y(mark), y2: y(mark) })),
    shape("polygon", { class: "band", points: [...points("high"), ...points("low").reverse()].join(" ") }),
    shape("polyline", { class: "lift", points: points("lift").join(" ") }),
    ...known.map(tip),
  );
  const labels = (style, texts) =>
    h(
      `div.hint${style}`,
      { "aria-hidden": "true" },
      texts.map((text) => h("span", text)),
    );
  return h(
    "figure.chart",
    h("figcaption.label", title),
    labels(
      ".values",
      marks.map((mark) => TICK.format(mark)),
    ),
    plot,
    labels(".days", [...new Set([first.day, last.day])].map(dayInWords)),
  );
}
