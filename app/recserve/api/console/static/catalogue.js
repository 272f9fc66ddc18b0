// What the console knows of a recommender's items: enough to name them, find them and offer filters.

import { familyPath, get } from "./api.js";
import { shown } from "./format.js";

const MOST_ITEMS = 20_000;
const MOST_CHOICES = 200;
const MOST_MATCHES = 6;

export async function loadCatalogue(card) {
  const path = familyPath(card);
  const page = await get(`${path}/catalogue`, { limit: MOST_ITEMS });
  const items = new Map(page.items.map(({ item, hidden, ...attributes }) => [item, attributes]));
  const names = Object.keys(items.values().next().value ?? {});
  const titleName = Object.keys(page.schema).find((name) => page.schema[name] === "title");
  const isDetail = (name) => name !== titleName && page.schema[name] !== "vector";
  const columns = names.filter(isDetail).map((name) => describe(name, [...items.values()]));
  const title = (id, attributes = items.get(id)) => shown(attributes?.[titleName]) || id;

  return {
    names,
    isDetail,
    title,
    complete: !page.next,
    facets: columns.filter(({ numeric, values }) => values.length > 1 && (numeric || values.length <= MOST_CHOICES)),

    /** Fetch those of these items that lie past the first page. Unknown ones are skipped. */
    async include(ids) {
      const missing = page.next ? [...new Set(ids)].filter((id) => !items.has(id)) : [];
      for (const item of missing) {
        const found = await get(`${path}/items`, { item }).catch(() => null);
        if (found) items.set(item, found.attributes);
      }
    },

    find(words) {
      const wanted = words.toLowerCase();
      const matches = [...items.keys()].filter((id) => id !== words && title(id).toLowerCase().includes(wanted));
      return [...(items.has(words) ? [words] : []), ...matches].slice(0, MOST_MATCHES);
    },
  };
}

function describe(name, rows) {
  const cells = rows.map((row) => row[name]).filter((cell) => cell != null);
  const values = [...new Set(cells.flat(Infinity))];
  const numeric = values.every((value) => typeof value === "number");
  values.sort(numeric ? (a, b) => a - b : undefined);
  return { name, values, numeric };
}
