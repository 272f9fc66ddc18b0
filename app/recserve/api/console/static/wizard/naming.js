// The name of a new model. A fit replaces a model only if its name was typed, and the page said that it exists.

import { FAMILIES } from "../card.js";
import { fill, h } from "../dom.js";
import { labelled } from "../widgets.js";

const ALLOWED = /^[a-z0-9][a-z0-9._-]*$/;
const RULE = "Lower-case letters, digits, dots and dashes, without spaces.";

/** `familyNow()` gives the family that would be fitted. With an `existing` model, the name is that one's. */
export function nameField(filename, models, existing, familyNow) {
  const taken = new Map(models.map((card) => [card.name, card.family]));
  // A first fit that is still running holds its name, but has no card.
  const refused = new Set();
  const propose = () => freeName(filename, (name) => taken.has(name) || refused.has(name));
  let proposed = existing?.name ?? propose();
  const attributes = { value: proposed, required: true, readonly: Boolean(existing), maxlength: 64 };
  const input = h("input", { ...attributes, autocapitalize: "off", oninput: explain });
  const help = h("span", { "aria-live": "polite" });

  function explain() {
    const family = taken.get(input.value);
    const events = family === "recommender" ? " The file's events are added to those it has." : "";
    const clash =
      family &&
      family !== familyNow() &&
      `A model of another kind (${FAMILIES[family]}) has this name. Choose another.`;
    input.setCustomValidity(clash || (ALLOWED.test(input.value) ? "" : RULE));
    fill(help, clash || (family ? `This model exists. The fit becomes its live version.${events}` : RULE));
  }

  return {
    element: labelled("Name", input, help),
    explain,
    read: () => ({ name: input.value, isNew: !taken.has(input.value) }),

    /** The server says that someone has taken the name. A proposed one moves on to the next, and then this gives true. */
    yieldTo(models) {
      for (const card of models) taken.set(card.name, card.family);
      const wasProposed = input.value === proposed;
      refused.add(input.value);
      if (wasProposed) input.value = proposed = propose();
      explain();
      return wasProposed;
    },
  };
}

/** A name after the file's that no model has. */
function freeName(filename, isTaken) {
  const words = filename
    .split(".")[0]
    .toLowerCase()
    .match(/[a-z0-9]+/g);
  const stem = words?.join("-").slice(0, 56) ?? "model";
  let name = stem;
  for (let number = 2; isTaken(name); number++) name = `${stem}-${number}`;
  return name;
}
