// Choosing items by their titles: a combobox on the recommender's search, and the fields that are made of it.

import { familyPath, post } from "../api.js";
import { fill, h, load } from "../dom.js";
import { labelled } from "../widgets.js";
import { loadCatalogue } from "./catalogue.js";

const MOST_MATCHES = 20;
const MOST_HIDDEN_MATCHES = 5;
const MOST_WITH_ONE_TITLE = 3;
const TYPING_MILLISECONDS = 100;

/** Items that share a title would fill the list, so past the first few they give way to other titles. */
async function bestMatches(card, catalogue, query) {
  const search = (more) =>
    post(`${familyPath(card)}/search`, { query, n: MOST_MATCHES, attributes: ["*"], preview: true, ...more });
  const found = await search();
  const titles = new Set(found.items.map(({ item, attributes }) => catalogue.title(item, attributes)));
  if (found.complete <= MOST_MATCHES || titles.size === found.items.length) return found;
  const varied = await search({ match: "all", max_per: { [catalogue.titleName]: MOST_WITH_ONE_TITLE } });
  const byId = new Map([...varied.items, ...found.items].map((entry) => [entry.item, entry]));
  return { ...found, items: [...byId.values()].slice(0, MOST_MATCHES) };
}

/** No list has a hidden item, so those are looked up apart, and come after the items that have every word. */
async function find(card, query) {
  const catalogue = await loadCatalogue(card);
  const [found, hidden] = await Promise.all([
    bestMatches(card, catalogue, query),
    catalogue.hidden ? catalogue.rows({ query, hidden: true, limit: MOST_HIDDEN_MATCHES }) : { items: [] },
  ]);
  catalogue.remember(found.items);
  const entries = found.items.toSpliced(found.complete, 0, ...hidden.items);
  const view = (entry) => [catalogue.label(entry.item), entry.hidden && h("span.tag.warning", "Hidden")];
  return {
    matches: entries.map((entry) => ({ id: entry.item, content: view(entry) })),
    total: found.total + hidden.items.length,
  };
}

function countInWords(shown, total) {
  if (!shown) return "No item matches.";
  if (total > shown) return `The best ${shown} of ${total.toLocaleString("en")} matches. Add a word to narrow them.`;
  return shown === 1 ? "1 match" : `${shown} matches`;
}

/** A search box that calls `choose` with an item's id, and empties itself. Gives {element, input}. */
export function itemPicker(card, label, choose, help) {
  const input = h("input", {
    role: "combobox",
    "aria-autocomplete": "list",
    "aria-expanded": "false",
    autocomplete: "off",
    autocapitalize: "off",
    spellcheck: "false",
    placeholder: "Find by title or id",
    oninput,
    onkeydown,
    onblur: clear,
    onchange: (event) => event.stopPropagation(),
  });
  const element = labelled(label, input, help);
  const list = h("ul", { role: "listbox", id: `${input.id}-matches`, "aria-label": "Matches", tabindex: -1 });
  const status = h("p.hint", { role: "status" });
  // Without this, pressing on a match would take the focus from the input, and close the list before the click.
  const popup = h("div.popup", { onmousedown: (event) => event.preventDefault() }, list, status);
  input.setAttribute("aria-controls", list.id);
  input.after(h("div.picker", popup));
  let matches = [];
  let active = 0;
  let timer, searched;

  function show(found, message) {
    matches = found;
    const option = ({ id, content }, at) =>
      h("li", { role: "option", id: `${list.id}-${at}`, onclick: () => take(id) }, content);
    fill(list, matches.map(option));
    fill(status, message);
    input.ariaExpanded = String(matches.length > 0);
    activate(0);
  }
  function activate(at) {
    active = at;
    [...list.children].forEach((option, place) => (option.ariaSelected = String(place === at)));
    if (!list.children[at]) return input.removeAttribute("aria-activedescendant");
    input.setAttribute("aria-activedescendant", list.children[at].id);
    list.children[at].scrollIntoView({ block: "nearest" });
  }
  function clear() {
    clearTimeout(timer);
    input.value = "";
    searched = undefined;
    show([]);
  }
  function take(id) {
    clear();
    choose(id);
  }
  async function search() {
    clearTimeout(timer);
    const query = input.value;
    if (!query.trim()) return show([]);
    try {
      const found = await find(card, query);
      if (query !== input.value) return;
      searched = query;
      show(found.matches, countInWords(found.matches.length, found.total));
    } catch (error) {
      if (query === input.value) show([], error.message);
    }
  }
  function oninput(event) {
    // What is typed here is no change to the form around it.
    event.stopPropagation();
    clearTimeout(timer);
    timer = setTimeout(search, TYPING_MILLISECONDS);
  }
  async function onkeydown(event) {
    if (event.isComposing || !input.value) return;
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (!step && event.key !== "Enter" && event.key !== "Escape") return;
    event.preventDefault();
    if (event.key === "Escape") return clear();
    if (step) return matches.length && activate((active + step + matches.length) % matches.length);
    // The matches in view may be those of fewer letters.
    if (searched !== input.value) await search();
    if (searched === input.value && matches.length) take(matches[active].id);
  }
  return { element, input };
}

function chosenItems(card, name, label, { value, help, onchange, many }) {
  let ids = [];
  const chips = h("div.chips.outcome");
  const picker = itemPicker(card, label, (id) => change(many ? [...ids, id] : [id]), help);
  picker.input.dataset.field = name;
  picker.element.querySelector(".picker").after(chips);

  function set(chosen) {
    const wanted = (ids = [...new Set([chosen ?? []].flat())]);
    load(chips, async () => {
      const catalogue = await loadCatalogue(card);
      await catalogue.include(wanted);
      return wanted.map((id) => chip(catalogue, id));
    });
  }
  function chip(catalogue, id) {
    function onclick(event) {
      // The second click of a double click would land on the chip that moved up.
      if (event.detail > 1) return;
      picker.input.focus();
      change(ids.filter((each) => each !== id));
    }
    const words = `Remove ${catalogue.title(id)}`;
    return h("button.chip", { type: "button", "aria-label": words, onclick }, catalogue.label(id));
  }
  function change(chosen) {
    set(chosen);
    onchange?.(many ? ids : ids[0]);
    picker.element.dispatchEvent(new Event("input", { bubbles: true }));
  }
  set(value);
  return { element: picker.element, read: () => (ids.length ? { [name]: many ? ids : ids[0] } : {}), set };
}

/** A field for one item. The options are `value`, `help` and `onchange`; `set` changes it without a call of that. */
export const itemField = (card, name, label, options = {}) => chosenItems(card, name, label, options);

/** The same for a list of items. */
export const itemsField = (card, name, label, options = {}) =>
  chosenItems(card, name, label, { ...options, many: true });
