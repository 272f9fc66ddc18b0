// A recommender's list, which follows the user, the items clicked and the filters as they change.

import { familyPath, get } from "./api.js";
import { answerOf, codeOf, csvButton } from "./asking.js";
import { loadCatalogue } from "./catalogue.js";
import { fill, h, load } from "./dom.js";
import { readAll } from "./fields.js";
import { filterField } from "./filters.js";
import { shown } from "./format.js";
import { modelLink } from "./navigation.js";
import { reasons } from "./reasons.js";
import { button, hint, labelled, panel } from "./widgets.js";

const RECOMMEND = { path: "recommend", counted: true };
const EVENTS_SAMPLED = 2000;
const TYPING_MILLISECONDS = 120;
const MOST_DETAILS = 4;

export async function explorer(card) {
  const [catalogue, { events }] = await Promise.all([
    loadCatalogue(card),
    get(`${familyPath(card)}/events`, { limit: EVENTS_SAMPLED }),
  ]);
  const user = userField([...new Set(events.map((event) => event.user))], update);
  const visit = visitField(catalogue, update);
  const rules = [filterField(catalogue.facets), varietyField()];
  const title = h("h2", { "aria-live": "polite", tabindex: -1 }, "Recommendations");
  const [list, code] = [h("div.stack"), h("div")];
  let newest, timer;

  function update() {
    const fields = { ...readAll([user, visit, ...rules]), explain: true, attributes: ["*"] };
    fill(code, codeOf(card, RECOMMEND, fields));
    const asked = (newest = answerOf(card, RECOMMEND, fields));
    return load(list, async () => {
      const answer = await asked;
      if (asked === newest) fill(title, heading(answer, fields));
      return [
        answer.items.length
          ? h(
              "ol.ranking",
              answer.items.map((entry) => entryView(entry, catalogue, pick)),
            )
          : hint("No item is left to show."),
        h("div.row", csvButton(card, RECOMMEND, fields)),
      ];
    });
  }
  function pick(item, attributes) {
    // The button is about to go, and the keyboard needs a place to go on from.
    title.focus();
    visit.add(item, attributes);
  }
  function oninput(event) {
    if (event.target.type === "search") return;
    clearTimeout(timer);
    timer = setTimeout(update, TYPING_MILLISECONDS);
  }

  await update();
  const untitled =
    !catalogue.names.length &&
    hint(h("a", { href: modelLink(card.name, "items") }, "Add an item catalogue"), " to see titles and filters.");
  const controls = h(
    "div.stack",
    { oninput },
    panel("Who is it for?", user.element, visit.element),
    panel(
      "Rules",
      untitled,
      rules.map((rule) => rule.element),
    ),
  );
  return [h("div.split", controls, panel(null, title, list)), code];
}

function heading({ source, holdout }, { user, history }) {
  if (holdout) return `Popular items, since ${user} is in the holdout`;
  if (source === "popular")
    return user || history ? "Popular items, since there is nothing to go on" : "Popular items, for a new visitor";
  return user ? `For user ${user}${history ? " and this visit" : ""}` : "For this visit";
}

function userField(users, changed) {
  const input = h("input", {
    value: users[0],
    list: "users",
    placeholder: "A new visitor",
    autocapitalize: "off",
    autocomplete: "off",
  });
  function choose(id = "") {
    input.value = id;
    changed();
  }
  const next = () => choose(users[(users.indexOf(input.value) + 1) % users.length]);
  return {
    element: [
      labelled("User", input),
      h(
        "datalist",
        { id: "users" },
        users.slice(0, 50).map((value) => h("option", { value })),
      ),
      h(
        "div.row",
        button("Next user", next),
        button("New visitor", () => choose()),
      ),
    ],
    read: () => (input.value ? { user: input.value } : {}),
  };
}

/** The items clicked. They go with each request as its `history`, and are never stored. */
function visitField(catalogue, changed) {
  const titles = new Map();
  const [chips, matches] = [h("div.row.outcome"), h("div.matches.outcome")];
  const search = h("input", { type: "search", placeholder: "Find by title or id", oninput: showMatches });

  async function showMatches() {
    const words = search.value;
    if (words) await catalogue.include([words]);
    if (words !== search.value) return;
    const found = words ? catalogue.find(words) : [];
    const none = catalogue.complete
      ? "No item matches."
      : "No item matches. In a catalogue this large, type the whole id.";
    fill(
      matches,
      found.map((id) => button(catalogue.title(id), () => fromSearch(() => add(id)))),
      words !== "" && !found.length && hint(none),
    );
  }
  function fromSearch(change) {
    search.value = "";
    fill(matches);
    search.focus();
    change();
  }
  function add(id, attributes) {
    titles.set(id, catalogue.title(id, attributes));
    redraw();
  }
  function drop(id) {
    titles.delete(id);
    redraw();
  }
  function redraw() {
    const chip = ([id, title]) =>
      h("button.chip", { "aria-label": `Remove ${title}`, onclick: () => fromSearch(() => drop(id)) }, title);
    fill(chips, [...titles].map(chip));
    changed();
  }
  return {
    element: [
      labelled("Items of this visit", search, "Or click items in the list. Nothing is stored."),
      matches,
      chips,
    ],
    read: () => (titles.size ? { history: [...titles.keys()] } : {}),
    add,
  };
}

function varietyField() {
  const slider = h("input", { type: "range", min: 0, max: 1, step: 0.1, value: 0 });
  return {
    element: labelled("Diversity", slider),
    read: () => (slider.valueAsNumber ? { diversity: slider.valueAsNumber } : {}),
  };
}

function entryView({ item, attributes = {}, because = [], rating }, catalogue, pick) {
  const details = Object.keys(attributes).filter((name) => catalogue.isDetail(name) && attributes[name] != null);
  const detail = (name) =>
    h(
      "span.tag",
      { title: name },
      typeof attributes[name] === "boolean" ? shown({ [name]: attributes[name] }) : shown(attributes[name]),
    );
  return h(
    "li",
    h(
      "div",
      h(
        "div.row",
        button(catalogue.title(item, attributes), () => pick(item, attributes), ".title"),
        details.slice(0, MOST_DETAILS).map(detail),
      ),
      reasons(because, catalogue.title),
    ),
    rating != null && h("span.rating", { title: "Predicted rating" }, `★ ${rating.toFixed(1)}`),
  );
}
