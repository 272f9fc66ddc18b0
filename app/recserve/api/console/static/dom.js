// Building elements. Strings only ever become text nodes, so no id or title can become markup.

import { inScreenWords } from "./wording.js";

/** h("a.button", {href, onclick}, "text", child, [more]). Children that are null or false are skipped. */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value != null && value !== false) element.setAttribute(name, value === true ? "" : value);
  }
  return fill(element, children);
}

export function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter((child) => child != null && child !== false));
  return element;
}

/** An error in the page's own words, with the way to the control that settles it, or to its `link`. */
export function problem({ message, link }) {
  const { text, control } = inScreenWords(message);
  const way = link
    ? h("a", { href: link.href }, link.label)
    : control && h("button.link", { type: "button", onclick: control.reveal }, `Go to ${control.label}`);
  return h("p.problem", { role: "alert" }, text, way && [" ", way]);
}

const latest = new WeakMap();

/** Fill `element` with what `produce` resolves to, or with its error. Of overlapping calls, the last one wins. */
export async function load(element, produce) {
  const call = Symbol();
  latest.set(element, call);
  element.ariaBusy = "true";
  let content;
  try {
    content = await produce();
  } catch (error) {
    content = problem(error);
  }
  if (latest.get(element) !== call) return;
  fill(element, content);
  element.ariaBusy = null;
}

/** An element that fills itself. */
export function later(produce) {
  const element = h("div.stack");
  load(element, produce);
  return element;
}
