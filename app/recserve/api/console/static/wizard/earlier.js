// What a new version takes over from the live one: the roles of its columns, and the parameters that were given.

import { get, modelPath } from "../api.js";
import { choice } from "../fields.js";
import { shown } from "../format.js";

/** Gives the card with `roles`, a Map from column to role, and `kept`, the parameters to send again. */
export async function earlierFit(card) {
  // A recommender's automatic refits read no file, and so name no columns.
  const versions = card.state ? (await get(`${modelPath(card.name)}/versions`)).versions : [card];
  const columns = versions.map((each) => each.data.columns).find((each) => Object.keys(each).length) ?? {};
  const roles = Object.entries(columns).flatMap(([role, names]) =>
    [names].flat().map((name) => [name, role === "features" ? "feature" : role]),
  );
  // An older card does not say which parameters were given.
  const isPlain = (name) => card.params[name] != null && card.params[name].constructor !== Object;
  const given = card.state ? [] : (card.given ?? Object.keys(card.params).filter(isPlain));
  return { ...card, roles: new Map(roles), kept: Object.fromEntries(given.map((name) => [name, card.params[name]])) };
}

/** A field that sends the kept parameters, other than those in `own`, which have controls of their own. */
export function keptParameters({ kept, version }, own) {
  const others = Object.entries(kept).filter(([name]) => !own.includes(name));
  if (!others.length) return [];
  const choices = [
    [null, `As in version ${version}`],
    [true, "Choose them anew"],
  ];
  const listed = others.map(([name, value]) => `${name.replaceAll("_", " ")}: ${shown(value) || "none"}`);
  const { element, read } = choice("anew", "Parameters", choices, listed.join(" · ").slice(0, 300));
  return [{ element, read: () => (read().anew ? {} : Object.fromEntries(others)) }];
}
