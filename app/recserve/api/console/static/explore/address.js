// Explore's state in the page's address, so that Back, a reload and a link all bring it back.

import { isObject } from "../format.js";
import { modelLink } from "../navigation.js";

const TEXTS = ["query", "why", "diversity"];
const LISTS = ["history", "cart"];

/** `user` is always there, since an empty one is a new visitor, and a missing one is the first user. */
export function exploreLink(card, state) {
  const pairs = [
    ["user", state.user ?? ""],
    ...LISTS.flatMap((name) => (state[name] ?? []).map((id) => [name, id])),
    ...TEXTS.filter((name) => state[name]).map((name) => [name, state[name]]),
    ...(state.filter ? [["filter", JSON.stringify(state.filter)]] : []),
  ];
  return modelLink(card.name, "explore", new URLSearchParams(pairs));
}

export function stateInAddress() {
  const pairs = new URLSearchParams(location.hash.split("/")[4]);
  return {
    ...Object.fromEntries(["user", ...TEXTS].map((name) => [name, pairs.get(name) ?? undefined])),
    ...Object.fromEntries(LISTS.map((name) => [name, pairs.getAll(name)])),
    filter: parsedFilter(pairs.get("filter")),
  };
}

/** An address may have been cut short or edited. */
function parsedFilter(text) {
  try {
    const filter = JSON.parse(text);
    return isObject(filter) ? filter : {};
  } catch {
    return {};
  }
}

/** Returns a function that records each state. Changes with one `cause`, such as typing a word, are one step of Back. */
export function addressKeeper(card) {
  let lastCause;
  return (state, cause) => {
    const link = exploreLink(card, state);
    if (link === location.hash) return;
    history[cause && cause === lastCause ? "replaceState" : "pushState"](null, "", link);
    lastCause = cause;
  };
}
