// Controls for a list's `filter`, made from the server's summary of the attributes.
//
// Each control is {element, read, take}. `take` shows a condition, and says whether it could.

import { h } from "../dom.js";
import { readAll } from "../fields.js";
import { isObject, shown } from "../format.js";
import { labelled, select } from "../widgets.js";

const OPEN_FILTERS = 4;
const inOrder = new Intl.Collator(undefined, { numeric: true }).compare;
const isSingle = (condition) => condition != null && typeof condition !== "object";

function range({ name, low, high }) {
  const bound = (word, value) =>
    h("input", { type: "number", step: "any", placeholder: shown(value), "aria-label": `${name} ${word}` });
  const inputs = { gte: bound("from", low), lte: bound("to", high) };
  return {
    element: h("div.field", h("span.label", name), h("div.range", inputs.gte, "to", inputs.lte)),
    read() {
      const given = Object.entries(inputs).filter(([, input]) => input.value !== "");
      const bounds = given.map(([operator, input]) => [operator, Number(input.value)]);
      return bounds.length ? { [name]: Object.fromEntries(bounds) } : {};
    },
    take(condition) {
      const bounds = isObject(condition) ? Object.entries(condition) : [];
      const fits = ([operator, value]) => Object.hasOwn(inputs, operator) && typeof value === "number";
      if (!bounds.length || !bounds.every(fits)) return false;
      for (const [operator, value] of bounds) inputs[operator].value = value;
      return true;
    },
  };
}

function oneOf(name, values) {
  const control = select([["", "Any"], ...values.map((value, at) => [at, shown(value)])]);
  return {
    element: labelled(name, control),
    read: () => (control.value === "" ? {} : { [name]: values[control.value] }),
    take(condition) {
      const at = isSingle(condition) ? values.findIndex((value) => String(value) === String(condition)) : -1;
      if (at >= 0) control.value = at;
      return at >= 0;
    },
  };
}

/** For an attribute with more values than a menu can hold. It suggests the commonest. */
function typed({ name, values }) {
  const input = h("input", { placeholder: "Any", autocomplete: "off", autocapitalize: "off" });
  const element = labelled(name, input);
  const options = values.map((value) => h("option", { value }));
  element.append(h("datalist", { id: `${input.id}-values` }, options));
  input.setAttribute("list", `${input.id}-values`);
  return {
    element,
    read: () => (input.value === "" ? {} : { [name]: input.value }),
    take(condition) {
      const fits = isSingle(condition) && condition !== "";
      if (fits) input.value = condition;
      return fits;
    },
  };
}

function controlOf(attribute) {
  const { name, kind, distinct, values } = attribute;
  if (kind === "number") return range(attribute);
  if (kind === "flag") return oneOf(name, [true, false]);
  return distinct === values.length ? oneOf(name, values.toSorted(inOrder)) : typed(attribute);
}

/** A condition that no control can show stays until it is removed. */
function kept(name, condition) {
  const words = `${name}: ${shown(condition)}`;
  const element = h("button.chip", { type: "button", "aria-label": `Remove the condition ${words}`, onclick }, words);
  function onclick() {
    element.hidden = true;
    element.dispatchEvent(new Event("input", { bubbles: true }));
  }
  return { element, read: () => (element.hidden ? {} : { [name]: condition }) };
}

const isWorthFiltering = ({ role, kind, distinct }) =>
  role !== "title" && (kind === "number" || (kind === "flag" ? distinct > 0 : distinct > 1));

/** Gives {element, read}, like any field. */
export function filterField(catalogue, initial = {}) {
  // Menus and ranges come before what has to be typed.
  const isTyped = ({ kind, distinct, values }) => kind !== "number" && distinct !== values.length;
  const attributes = catalogue.attributes.filter(isWorthFiltering).toSorted((a, b) => isTyped(a) - isTyped(b));
  const byName = new Map(attributes.map((attribute) => [attribute.name, controlOf(attribute)]));
  const others = Object.entries(initial ?? {})
    .filter(([name, condition]) => !byName.get(name)?.take(condition))
    .map(([name, condition]) => kept(name, condition));
  const controls = [...byName.values()];
  const folded = controls.slice(OPEN_FILTERS);
  const elements = (some) => some.map((control) => control.element);
  const open = Object.keys(readAll(folded)).length > 0;
  return {
    element: [
      elements(controls.slice(0, OPEN_FILTERS)),
      folded.length > 0 && h("details", { open }, h("summary", "More filters"), h("div.stack", elements(folded))),
      others.length > 0 && h("div.chips", elements(others)),
    ],
    read() {
      const filter = readAll([...others, ...controls]);
      return Object.keys(filter).length ? { filter } : {};
    },
  };
}
