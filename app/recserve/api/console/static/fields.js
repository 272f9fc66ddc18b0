// Inputs for the fields of a request. Each is {element, read}; `read` gives an object, without what was left empty.

import { h } from "./dom.js";
import { labelled, select } from "./widgets.js";

function field(name, label, control, parse, help) {
  control.dataset.field = name;
  return {
    element: labelled(label, control, help),
    read: () => (control.value === "" ? {} : { [name]: parse(control.value) }),
  };
}

export const readAll = (fields) => Object.assign({}, ...fields.map((each) => each.read()));
export const layOut = (fields) =>
  h(
    "div.fields",
    fields.map((each) => each.element),
  );

export const text = (name, label, value, help) =>
  field(name, label, h("input", { value, autocapitalize: "off", spellcheck: "false" }), String, help);

export const number = (name, label, value, help) =>
  field(name, label, h("input", { type: "number", step: "any", value }), Number, help);

/** Ids may hold commas and spaces, so a list has one to a line. */
export const lines = (name, label, values = [], help = "One to a line.") =>
  field(name, label, h("textarea", { rows: 3 }, values.join("\n")), (typed) => typed.split("\n").filter(Boolean), help);

/** One text, line breaks and all, sent as a list of one. */
export const passage = (name, label, value) =>
  field(name, label, h("textarea", { rows: 6 }, value), (typed) => [typed]);

/** `choices` are [value, label] pairs. The first leaves the field out. */
export function choice(name, label, choices, help) {
  const control = select(choices.map(([, words], at) => [at || "", words]));
  choices.forEach(([value], at) => (control.options[at].dataset.value = value));
  return field(name, label, control, (at) => choices[at][0], help);
}

export function json(name, label, example) {
  function parse(typed) {
    try {
      return JSON.parse(typed);
    } catch {
      throw new Error(`${label} is not JSON. Write it like ${example}`);
    }
  }
  return field(name, label, h("input", { spellcheck: "false" }), parse, `JSON, such as ${example}`);
}

export function file(label, help, { name = "data", value } = {}) {
  const control = h("input", { type: "file", "data-field": name });
  if (value) {
    const chosen = new DataTransfer();
    chosen.items.add(value);
    control.files = chosen.files;
  }
  const read = () => (control.files[0] ? { [name]: control.files[0] } : {});
  return { element: labelled(label, control, help), read };
}

/** One row of a table, with an input for each column. Columns in `verbatim` hold ids or prose, never numbers. */
export function row(columns, example = {}, verbatim = []) {
  const inputs = columns.map((name) => {
    const value = example[name];
    return h("input", { value: Array.isArray(value) ? JSON.stringify(value) : value?.toString() });
  });
  const cell = (name, at) => [name, verbatim.includes(name) ? inputs[at].value : typedCell(inputs[at].value)];
  return {
    element: columns.map((name, at) => labelled(name, inputs[at])),
    read: () => ({ data: [Object.fromEntries(columns.map(cell))] }),
  };
}

/** Numbers and lists of them travel as such, unless that would change them, as it would 007. */
function typedCell(typed) {
  if (typed === "") return null;
  if (Number.isFinite(Number(typed)) && String(Number(typed)) === typed) return Number(typed);
  const cells = typed
    .match(/^\[(.+)\]$/)?.[1]
    .split(",")
    .map(Number);
  return cells?.every(Number.isFinite) ? cells : typed;
}

/** What overrides the reader's guesses about a file. */
export const readingOptions = () => [
  choice("header", "First row", [
    [null, "Find out"],
    [true, "Column names"],
    [false, "Data"],
  ]),
  choice("delimiter", "Separator", [
    [null, "Find out"],
    [",", "Comma"],
    [";", "Semicolon"],
    ["\t", "Tab"],
    ["|", "Bar"],
    [" ", "Space"],
    ["\\n", "None: one text to a line"],
  ]),
  choice("decimal", "Decimal mark", [
    [null, "Find out"],
    [".", "1.5"],
    [",", "1,5"],
  ]),
  choice("day_first", "01/02 is", [
    [null, "Find out"],
    [true, "1 February"],
    [false, "2 January"],
  ]),
  text("encoding", "Encoding"),
  text("sheet", "Sheet of a workbook"),
];
