// The catalogue's attributes, and the role of each.

import { call, familyPath } from "../api.js";
import { h } from "../dom.js";
import { counted, shown } from "../format.js";
import { refitButton } from "../versions.js";
import { form, hint, panel, select } from "../widgets.js";
import { redrawWith } from "./receipt.js";

const VALUES_SHOWN = 4;
const ROLES = {
  title: ["Title", "Names the item, and counts most in a search."],
  content: ["Content", "Describes the item: makes items alike, and can be searched."],
  filter: ["Filter only", "Can be shown and filtered by, and changes no score."],
  group: ["Variant group", "Items with one value are variants, and a list has one of them."],
  vector: ["Embedding", "Your own vector, which makes items alike."],
  private: ["Private", "Only API keys and saved placements can use it."],
};

function contents({ kind, distinct, values, low, high }) {
  if (kind === "vector") return "Lists of numbers";
  if (low != null) return `${shown(low)} to ${shown(high)}`;
  if (distinct == null) return "Over 20,000 values";
  if (!distinct) return "No listed item has a value";
  const more = distinct > VALUES_SHOWN ? ", …" : "";
  return `${counted(distinct, "value")}: ${values.slice(0, VALUES_SHOWN).join(", ")}${more}`;
}

export function rolesPanel(card, { attributes }) {
  if (!attributes.length) return null;
  const choices = Object.entries(ROLES).map(([role, [words]]) => [role, words]);
  const controls = attributes.map(({ name, role }) =>
    select(role ? choices : [["", "None yet"], ...choices], role, { "aria-label": `Role of ${name}` }),
  );
  async function save() {
    const changed = attributes
      .map(({ name }, at) => [name, controls[at].value])
      .filter(([, role], at) => role && role !== attributes[at].role);
    if (!changed.length) throw new Error("No role was changed. Choose another role for an attribute first.");
    const saved = await call({ method: "PUT", path: familyPath(card), fields: { schema: Object.fromEntries(changed) } });
    const done = changed.map(([name, role]) => `${name} is now “${ROLES[role][0]}”`).join(", and ");
    redrawWith(
      saved.state.revision,
      h("p", h("strong", "Saved."), ` ${done}. Lists follow at once, and the next fit learns from it.`),
      h("div.row", refitButton(card)),
    );
  }
  const line = (attribute, at) =>
    h("li", h("div", h("strong", attribute.name), h("p.hint.cells", contents(attribute))), controls[at]);
  const meanings = Object.values(ROLES).map(([words, meaning]) => [h("dt", words), h("dd", meaning)]);
  return panel(
    "Attributes and their roles",
    hint("A role says what the recommender does with an attribute."),
    form(
      save,
      h("ul.records.roles", attributes.map(line)),
      h("details", h("summary", "What the roles mean"), h("dl", meanings)),
      h("div.row", h("button", "Save the roles")),
    ),
  );
}
