// What the console knows of a recommender's items: the server's summary of their attributes, and the items it has met.

import { familyPath, get } from "../api.js";
import { h } from "../dom.js";
import { shown } from "../format.js";
import { modelLink } from "../navigation.js";

const MOST_VALUES = 500;
// Ids travel in the address, which proxies keep short.
const IDS_AT_ONCE = 25;

const catalogues = new WeakMap();

export const itemLink = (card, id) => modelLink(card.name, "items", encodeURIComponent(id));

/** Asked once for each drawing of a model's page. `fresh` may name the `revision` of a write that it must have. */
export function loadCatalogue(card, fresh = {}) {
  if (!catalogues.has(card)) {
    const asked = fetchCatalogue(familyPath(card), fresh);
    catalogues.set(card, asked);
    asked.catch(() => catalogues.delete(card));
  }
  return catalogues.get(card);
}

async function fetchCatalogue(path, fresh) {
  const summary = await get(`${path}/attributes`, { values: MOST_VALUES, ...fresh });
  const met = new Map();
  const title = (id, attributes = met.get(id)) => shown(attributes?.[summary.title]) || id;

  /** Items that share a title differ in these, or at least in their ids. */
  function details(id, attributes = met.get(id)) {
    const given = summary.details.filter((name) => shown(attributes?.[name]) !== "");
    // A number or a flag means nothing without its name.
    const isWords = (name) => typeof attributes[name] !== "boolean" && /\p{L}/u.test(shown(attributes[name]));
    return [
      ...given.filter(isWords).map((name) => shown(attributes[name])),
      ...given.filter((name) => !isWords(name)).map((name) => `${name} ${shown(attributes[name])}`),
      ...(title(id, attributes) === id ? [] : [`#${id}`]),
    ].join(" · ");
  }

  /** Rows of the catalogue, as {item, attributes, hidden}. */
  async function rows(fields) {
    const page = await get(`${path}/catalogue`, { ...fields, ...fresh });
    const items = page.items.map(({ item, hidden, ...attributes }) => ({ item, attributes, hidden }));
    remember(items);
    return { items, next: page.next };
  }
  function remember(entries) {
    for (const { item, attributes } of entries) if (attributes) met.set(item, attributes);
  }

  return {
    attributes: summary.attributes,
    titleName: summary.title,
    listed: summary.listed,
    hidden: summary.hidden,
    title,
    details,
    rows,
    remember,
    label: (id, attributes) =>
      h("span.item-label", h("span.name", title(id, attributes)), " ", h("span.hint", details(id, attributes))),

    /** Fetch those of these items that have not been met. Unknown ones are skipped. */
    async include(ids) {
      const missing = [...new Set(ids)].filter((id) => !met.has(id));
      const parts = [];
      while (missing.length) parts.push(missing.splice(0, IDS_AT_ONCE));
      await Promise.all(parts.map((items) => rows({ items })));
    },
  };
}
