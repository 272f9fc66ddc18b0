// Reading and writing saved placements.
//
// A placement is {name, revision, started, options, variants}. `variants` are [name, options] pairs, the control first:
// an object would move a name such as "2" to the front.

import { call, familyPath, get, remove } from "../api.js";

const pathOf = (card, name) => `${familyPath(card)}/placements/${encodeURIComponent(name)}`;

export const same = (one, other) => JSON.stringify(one) === JSON.stringify(other);

function parsed({ placement, revision, started, variants = {}, ...options }) {
  return { name: placement, revision, started, options, variants: Object.entries(variants) };
}

export async function listPlacements(card) {
  return (await get(`${familyPath(card)}/placements`)).placements.map(parsed);
}

/** Resolves to undefined if none of this name is saved. */
export async function readPlacement(card, name) {
  const saved = (await listPlacements(card)).find((each) => each.name === name);
  if (saved?.variants.some(([variant]) => /^\d+$/.test(variant))) {
    const { placements } = await get(`${familyPath(card)}/report`, { days: 1 });
    const order = placements.find((each) => each.placement === name).variants.map(({ variant }) => variant);
    saved.variants.sort(([one], [other]) => order.indexOf(one) - order.indexOf(other));
  }
  return saved;
}

export async function savePlacement(card, name, { options, variants }) {
  const inOrder = new Proxy(Object.fromEntries(variants), { ownKeys: () => variants.map(([variant]) => variant) });
  const fields = variants.length ? { ...options, variants: inOrder } : options;
  return { ...parsed(await call({ method: "PUT", path: pathOf(card, name), fields })), variants };
}

export const deletePlacement = (card, name) => remove(pathOf(card, name));

/** The options of a variant's lists: both filters and both exclusions apply, and its other options replace. */
export function layered(options, { share, version, ...own } = {}) {
  const both = { ...options, ...own };
  if (options.filter && own.filter) {
    const overlap = Object.keys(own.filter).some((name) => Object.hasOwn(options.filter, name));
    both.filter = overlap ? { $all: [options.filter, own.filter] } : { ...options.filter, ...own.filter };
  }
  if (options.exclude && own.exclude) both.exclude = [...options.exclude, ...own.exclude];
  return both;
}
