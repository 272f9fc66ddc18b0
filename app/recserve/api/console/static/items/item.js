// An item's page: what it is, what is like it, what goes with it, and who should hear of it.

import { familyPath, get, post } from "../api.js";
import { answerOf, csvButton } from "../asking.js";
import { fill, h, later, load } from "../dom.js";
import { choice, layOut, readAll } from "../fields.js";
import { counted, shown } from "../format.js";
import { exploreLink } from "../explore/address.js";
import { go, modelLink } from "../navigation.js";
import { action, hint, panel } from "../widgets.js";
import { itemLink, loadCatalogue } from "./catalogue.js";
import { itemPicker } from "./picker.js";
import { ranking } from "./ranking.js";
import { redrawWith, takeReceipt } from "./receipt.js";

const SIMILAR = { path: "similar", counted: true };
const TOGETHER = { path: "together", counted: true };
const AUDIENCE = { path: "audience" };
const ITEMS_SHOWN = 8;
const USERS_SHOWN = 20;

export const itemFinder = (card) => itemPicker(card, "Open an item", (id) => go(itemLink(card, id))).element;

export function hidingButton(card, item, title, hidden) {
  async function change() {
    const { revision } = await post(`${familyPath(card)}/items`, { data: [{ item, hidden: !hidden }] });
    redrawWith(revision, h("p", h("strong", title), hidden ? " can be listed again." : " is now in no list."));
  }
  return action(hidden ? "Show it again" : "Hide it from all lists", change);
}

export async function itemPage(card, item) {
  const receipt = takeReceipt();
  const [catalogue, { attributes, hidden }] = await Promise.all([
    loadCatalogue(card, receipt.fresh),
    get(`${familyPath(card)}/items`, { item, ...receipt.fresh }),
  ]);
  const title = catalogue.title(item, attributes);
  const vectors = catalogue.attributes.filter(({ kind }) => kind === "vector").map(({ name }) => name);
  const facts = Object.entries(attributes)
    .filter(([, value]) => value != null)
    .map(([name, value]) => [h("dt", name), h("dd", vectors.includes(name) ? counted(value.length, "number") : shown(value))]);

  function related(heading, help, query, own) {
    const fields = { ...own, n: ITEMS_SHOWN, attributes: ["*"] };
    const list = later(async () => {
      const { items, source } = await answerOf(card, query, fields);
      const unfounded = source === "popular" && items.length > 0;
      return [
        hint(unfounded ? "Nothing is known about that yet, so these are popular items." : help),
        ranking(card, catalogue, items),
        items.length > 0 && h("div.row", csvButton(card, query, fields)),
      ];
    });
    return panel(heading, list);
  }
  const about = panel(
    null,
    h("div.row", h("h2", title), hidden && h("span.tag.warning", "Hidden")),
    h("dl", h("dt", "Id"), h("dd", item), facts),
    !facts.length && hint("It has no attributes."),
    h("div.row", hidingButton(card, item, title, hidden)),
  );
  return [
    receipt.element,
    h(
      "div.tiles.wide.uneven",
      about,
      panel(null, itemFinder(card), h("a", { href: modelLink(card.name, "items") }, "The whole catalogue")),
    ),
    h(
      "div.tiles.wide.uneven",
      related("Alternatives", "What people might choose in its place.", SIMILAR, { item }),
      related("Companions", "What completes a cart that holds it.", TOGETHER, { items: [item] }),
    ),
    audiencePanel(card, item),
  ];
}

function audiencePanel(card, item) {
  const recency = choice("active_days", "Who was active", [
    [null, "At any time"],
    ...[7, 30, 90, 365].map((days) => [days, `In the last ${days} days of events`]),
  ]);
  const size = choice(
    "n",
    "Users in the download",
    [100, 1000, 10_000, 100_000].map((count) => [count, `The first ${count.toLocaleString("en")}`]),
  );
  const [users, download] = [h("div.stack"), h("div.row")];
  const userLink = ({ user }) => h("li", h("a.button", { href: exploreLink(card, { user, why: item }) }, user));
  function show() {
    const fields = { item, n: 100, ...readAll([recency, size]) };
    fill(download, csvButton(card, AUDIENCE, fields, "Download the audience"));
    load(users, async () => {
      const found = (await answerOf(card, AUDIENCE, { ...fields, n: USERS_SHOWN })).users;
      return found.length ? h("ol.users", found.map(userLink)) : h("p", "No such user is left to tell.");
    });
  }
  show();
  return panel(
    "Audience",
    hint("The users likeliest to want it, without those who have it or dislike it. Choose one to see their list."),
    users,
    h("div", { onchange: show }, layOut([recency, size])),
    download,
  );
}
