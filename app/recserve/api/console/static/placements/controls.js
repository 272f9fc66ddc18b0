// Fields that start from a saved value. Like those of fields.js, each is {element, read}.

import { fill, h } from "../dom.js";
import { button, hint, labelled, select } from "../widgets.js";
import { same } from "./saved.js";

/** Reads as `saved` with what was changed in `fields`, so whatever they cannot show stays as it is. */
export function keeping(saved, fields) {
  const first = fields.map((field) => field.read());
  return () => {
    const value = { ...saved };
    fields.forEach((field, at) => {
      const now = field.read();
      for (const name of Object.keys({ ...first[at], ...now })) {
        if (!(name in now)) delete value[name];
        else if (!same(now[name], first[at][name])) value[name] = now[name];
      }
    });
    return value;
  };
}

export function input(name, label, attributes, parse, help) {
  const control = h("input", attributes);
  const element = labelled(label, control, help);
  return { control, element, read: () => (control.value === "" ? {} : { [name]: parse(control.value) }) };
}

export const count = (name, label, value, attributes) =>
  input(name, label, { type: "number", min: 1, max: 1e9, value, ...attributes }, Number);

/** `choices` are [value, label] pairs. A saved value that is not among them is offered too, named by `other`. */
export function oneOf(name, label, choices, value, { help, other = String } = {}) {
  const all = choices.some(([each]) => each === value) ? choices : [...choices, [value, other(value)]];
  const control = select(
    all.map(([, words], at) => [at, words]),
    all.findIndex(([each]) => each === value),
  );
  const read = () => (all[control.value][0] === undefined ? {} : { [name]: all[control.value][0] });
  return { element: labelled(label, control, help), read };
}

/** Tell the form that something changed which was not typed or chosen. */
const announce = (element) => element.dispatchEvent(new Event("change", { bubbles: true }));

/**
 * Rows that can be added and removed. `read` gives the list of their values.
 * `make(value)` gives {element, read, missing?}. While `missing(value)` says what a row lacks, the row is left out.
 */
export function rows({ noun, values = [], most, make, fresh = () => [{}] }) {
  const [list, entries] = [h("div.stack.rules"), []];
  const add = button(`Add a ${noun.toLowerCase()}`, () => {
    const added = fresh(entries.length).map((value) => append(value));
    added[0].querySelector("input, select")?.focus();
    announce(list);
  });
  function renumber() {
    entries.forEach(({ legend, removal }, at) => {
      legend.textContent = `${noun} ${at + 1}`;
      removal.ariaLabel = `Remove ${legend.textContent.toLowerCase()}`;
    });
    add.hidden = entries.length >= most;
  }
  function append(value, saved) {
    const entry = { ...make(value), saved, legend: h("legend"), lack: h("p.hint.missing") };
    entry.removal = button("Remove", drop, ".link");
    const box = h("fieldset.rule", entry.legend, entry.removal, h("div.stack", entry.element, entry.lack));
    function drop() {
      entries.splice(entries.indexOf(entry), 1);
      box.remove();
      renumber();
      add.focus();
      announce(list);
    }
    entries.push(entry);
    list.append(box);
    renumber();
    return box;
  }
  function complete({ read, missing, saved, lack, legend }) {
    const value = read();
    const lacking = !same(value, saved) && missing?.(value);
    fill(lack, lacking ? `${legend.textContent} needs ${lacking}.` : null);
    return lacking ? [] : [value];
  }
  for (const value of values) append(value, value);
  return { element: [list, h("div.row", add)], read: () => entries.flatMap(complete) };
}

export const section = (title, help, ...content) =>
  h("section.stack.tight.option", h("h3", title), hint(help), content);
