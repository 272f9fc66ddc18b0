// Small parts that several pages use.

import { fill, h, load, problem } from "./dom.js";
import { shown } from "./format.js";
import { inScreenWords } from "./wording.js";

export const MOST_ROWS = 200;
const MOST_COLUMNS = 40;
let controls = 0;

export const hint = (...text) => h("p.hint", text);
export const panel = (title, ...content) => h("section.panel.stack", title && h("h2", title), content);
export const button = (label, onclick, style = "") => h(`button${style}`, { type: "button", onclick }, label);
export const notes = (texts) =>
  texts.length > 0 &&
  h(
    "ul.notes",
    texts.map((text) => h("li", prose(text))),
  );
export const scrolling = (label, content) =>
  h("div.scroll", { tabindex: 0, role: "group", "aria-label": label }, content);

/** The server's sentences, in the page's own words. */
export const prose = (text) => inScreenWords(text).text;

export function labelled(label, control, help) {
  control.id = `control-${++controls}`;
  if (help) control.setAttribute("aria-describedby", `${control.id}-help`);
  return h(
    "div.field",
    h("label", { for: control.id }, label),
    control,
    help && h("p.hint", { id: `${control.id}-help` }, help),
  );
}

/** `choices` are [value, label] pairs. */
export function select(choices, chosen, attributes = {}) {
  return h(
    "select",
    attributes,
    choices.map(([value, label]) => h("option", { value, selected: value === chosen }, label)),
  );
}

/** A button that is busy while `work` runs, and shows beside it what went wrong. */
export function action(label, work, style = "") {
  const outcome = h("div.outcome");
  const control = button(label, run, style);
  async function run() {
    if (control.ariaDisabled) return;
    control.ariaDisabled = "true";
    await load(outcome, async () => void (await work()));
    control.ariaDisabled = null;
  }
  return [control, outcome];
}

/** A table of objects, whose cells are values or elements. */
export function table(label, rows, names = [...new Set(rows.slice(0, MOST_ROWS).flatMap(Object.keys))]) {
  if (!rows.length) return hint("Nothing was found.");
  const filled = names.filter((name) => rows.some((row) => row[name] != null));
  const columns = filled.slice(0, MOST_COLUMNS);
  const styles = columns.map((name) => (rows.some((row) => typeof row[name] === "number") ? ".number" : ""));
  const line = (row) =>
    h(
      "tr",
      columns.map((name, at) => h(`td${styles[at]}`, shown(row[name]))),
    );
  const head = h(
    "tr",
    columns.map((name, at) => h(`th${styles[at]}`, { scope: "col" }, name)),
  );
  return [
    scrolling(label, h("table", h("thead", head), h("tbody", rows.slice(0, MOST_ROWS).map(line)))),
    rows.length > MOST_ROWS && hint(`These are the first ${MOST_ROWS} of ${rows.length.toLocaleString("en")} rows.`),
    filled.length > MOST_COLUMNS && hint(`These are the first ${MOST_COLUMNS} of ${filled.length} columns.`),
  ];
}

/** A modal question. Resolves to whether it was confirmed. */
export function ask(title, confirm, content, style = ".primary") {
  const buttons = h(
    "div.row",
    button("Cancel", () => dialog.close()),
    h(`button${style}`, { value: "yes" }, confirm),
  );
  const dialog = h(
    "dialog",
    { "aria-label": title },
    h("form.stack", { method: "dialog" }, h("h2", title), content, buttons),
  );
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.addEventListener("close", () => {
      dialog.remove();
      resolve(dialog.returnValue === "yes");
    });
  });
}

/** A place to drop a file on, which is also a file picker for the keyboard and for phones. `take` gets the files. */
export function dropZone(title, help, take, { multiple } = {}) {
  const input = h("input.unseen", { type: "file", multiple, onchange: () => accept(input.files) });
  const zone = h("label.drop", input, h("strong", title), h("span.hint", help));
  function accept(files) {
    if (files.length) take(...[...files].slice(0, multiple ? undefined : 1));
    // Otherwise choosing the same file again, once corrected, would change nothing.
    input.value = "";
  }
  zone.addEventListener("dragover", () => zone.classList.add("over"));
  zone.addEventListener("dragleave", () => zone.classList.remove("over"));
  zone.addEventListener("drop", (event) => {
    zone.classList.remove("over");
    accept(event.dataTransfer.files);
  });
  return zone;
}

export function saveFile(blob, filename) {
  const href = URL.createObjectURL(blob);
  h("a", { href, download: filename }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

export function codeBlock(language, code) {
  const block = h("pre", { tabindex: 0, role: "group", "aria-label": language }, code);
  const copy = button(
    "Copy",
    async () => {
      getSelection().selectAllChildren(block);
      // A page that came over plain HTTP from another machine has no clipboard.
      const copied = await navigator.clipboard?.writeText(code).then(
        () => true,
        () => false,
      );
      copy.textContent = copied ? "Copied" : "Selected";
    },
    ".link",
  );
  return h("div.code", h("div.row.spread", h("h3", language), copy), block);
}

/** A form that stays on the page. What `submit` throws is shown at its end. */
export function form(submit, ...content) {
  const outcome = h("div.outcome");
  async function onsubmit(event) {
    event.preventDefault();
    fill(outcome);
    try {
      await submit();
    } catch (error) {
      fill(outcome, problem(error)).scrollIntoView({ block: "nearest" });
    }
  }
  return h("form.stack", { onsubmit }, content, outcome);
}
