// A shop window to try: a recommender's lists, which follow the user, the visit, the cart, a search and the filters.

import { answerOf, codeOf, csvButton } from "../asking.js";
import { fill, h, load } from "../dom.js";
import { readAll } from "../fields.js";
import { counted } from "../format.js";
import { itemLink, loadCatalogue } from "../items/catalogue.js";
import { filterField } from "../items/filters.js";
import { itemField, itemsField } from "../items/picker.js";
import { ranking } from "../items/ranking.js";
import { someUsers, userField } from "../items/users.js";
import { modelLink } from "../navigation.js";
import { hint, labelled, panel } from "../widgets.js";
import { addressKeeper, stateInAddress } from "./address.js";
import { whyInWords } from "./why.js";

const RECOMMEND = { path: "recommend", counted: true };
const SEARCH = { path: "search", counted: true };
const TOGETHER = { path: "together", counted: true };
const WHY = { path: "why" };
const DESCRIBED = { explain: true, attributes: ["*"] };
const TYPING_MILLISECONDS = 120;
const COMPANIONS = 5;

export async function explorer(card) {
  const start = stateInAddress();
  const [catalogue, users] = await Promise.all([loadCatalogue(card), someUsers(card)]);
  const onchange = () => update();
  const user = userField(card, { value: start.user ?? users[0], onchange: startVisit });
  const visit = itemsField(card, "history", "Items of this visit", {
    value: start.history,
    help: "Or click titles in the list. Nothing is stored.",
    onchange,
  });
  const cart = itemsField(card, "cart", "Cart", { value: start.cart, onchange });
  const missed = itemField(card, "why", "Why is an item recommended, or not?", { value: start.why, onchange });
  const search = searchField(start.query);
  const rules = [filterField(catalogue, start.filter), diversityField(start.diversity)];
  const readState = () => readAll([user, visit, cart, missed, search, ...rules]);
  const title = h("h2", { "aria-live": "polite", tabindex: -1 }, "Recommendations");
  const [list, code] = [h("div.stack"), h("div")];
  const [companions, account] = [h("div.stack.tight.outcome.narrow"), h("div.stack.tight.outcome", { role: "status" })];
  const record = addressKeeper(card);
  let newest, timer, drawn;

  /** Another person has clicked nothing yet. */
  function startVisit() {
    visit.set([]);
    cart.set([]);
    update();
  }
  function update(cause) {
    clearTimeout(timer);
    const state = readState();
    if (JSON.stringify(state) === drawn || !list.isConnected) return;
    record(state, cause);
    draw(state);
  }
  function draw(state) {
    drawn = JSON.stringify(state);
    const { cart: items, why, query, ...fields } = state;
    return Promise.all([showList(query, fields), showCompanions(items, fields), showAccount(why, fields)]);
  }
  function showList(query, own) {
    const [route, fields] = query ? [SEARCH, { query, ...own, ...DESCRIBED }] : [RECOMMEND, { ...own, ...DESCRIBED }];
    fill(code, codeOf(card, route, fields));
    const asked = (newest = answerOf(card, route, fields));
    return load(list, async () => {
      const answer = await asked;
      if (asked === newest) fill(title, query ? searchHeading(answer, query) : heading(answer, fields));
      return [
        entries(answer.items, query && "Try other words, or fewer filters."),
        answer.items.length > 0 && h("div.row", csvButton(card, route, fields)),
      ];
    });
  }
  const showCompanions = (items, { history, ...fields }) =>
    load(companions, async () => {
      if (!items) return null;
      const answer = await answerOf(card, TOGETHER, { items, ...fields, n: COMPANIONS, ...DESCRIBED });
      const words = answer.source === "popular" ? "Popular items, since nothing is known to go with the cart" : "Goes with the cart";
      return [h("h3", words), entries(answer.items)];
    });
  const showAccount = (item, own) =>
    load(account, async () => {
      const fields = { item, ...own };
      return item && whyInWords(catalogue, fields, await answerOf(card, WHY, fields));
    });

  function entries(items, empty) {
    const actions = (id) => {
      const name = catalogue.title(id);
      const onclick = (event) => event.detail > 1 || add(cart, "cart", id);
      return [
        cart.read().cart?.includes(id)
          ? h("span.tag.good", "In the cart")
          : h("button.link", { type: "button", "aria-label": `Add to cart: ${name}`, onclick }, "Add to cart"),
        h("a", { href: itemLink(card, id), "aria-label": `Details: ${name}` }, "Details"),
      ];
    };
    function pick(id) {
      search.clear();
      add(visit, "history", id);
    }
    return ranking(card, catalogue, items, { pick, actions, empty });
  }
  function add(field, name, id) {
    // The button is about to go, and the keyboard needs a place to go on from.
    title.focus({ preventScroll: true });
    field.set([...(field.read()[name] ?? []), id]);
    update();
  }
  function oninput({ target }) {
    clearTimeout(timer);
    timer = setTimeout(update, TYPING_MILLISECONDS, target.matches("input") && target);
  }

  await draw(readState());
  const untitled =
    !catalogue.attributes.length &&
    hint(h("a", { href: modelLink(card.name, "items") }, "Add an item catalogue"), " to see titles and filters.");
  const rulesPanel = panel(
    "Rules",
    untitled,
    rules.map((rule) => rule.element),
  );
  return [
    h(
      "div.split.explore",
      { oninput },
      h(
        "div.stack",
        panel("Who is it for?", user.element, visit.element),
        h("div.stack.later", panel(null, cart.element, companions), rulesPanel),
      ),
      h("div.stack", panel(null, search.element, title, list), panel(null, missed.element, account)),
    ),
    code,
  ];
}

function heading({ source, holdout }, { user, history }) {
  if (holdout) return `Popular items, since user ${user} is in the holdout`;
  if (source === "popular")
    return user || history ? "Popular items, since there is nothing to go on" : "Popular items, for a new visitor";
  return user ? `For user ${user}${history ? " and this visit" : ""}` : "For this visit";
}

function searchHeading({ total, complete }, query) {
  if (!total) return `Nothing matches “${query}”`;
  return complete ? `${counted(complete, "result")} for “${query}”` : `No item has every word of “${query}”`;
}

function searchField(value) {
  const input = h("input", { type: "search", value, placeholder: "As a shopper would", autocomplete: "off" });
  return {
    element: labelled("Search", input),
    read: () => (input.value.trim() ? { query: input.value } : {}),
    clear: () => (input.value = ""),
  };
}

function diversityField(value = 0) {
  const slider = h("input", { type: "range", min: 0, max: 1, step: 0.1, value });
  return {
    element: labelled("Diversity", slider),
    read: () => (slider.valueAsNumber ? { diversity: slider.valueAsNumber } : {}),
  };
}
