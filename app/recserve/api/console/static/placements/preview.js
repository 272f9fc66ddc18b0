// The list that a placement gives with the options on the screen. It is never counted in the report.

import { familyPath, post } from "../api.js";
import { fill, h, load } from "../dom.js";
import { counted } from "../format.js";
import { itemField } from "../items/picker.js";
import { ranking } from "../items/ranking.js";
import { userField } from "../items/users.js";
import { hint, labelled, panel, select } from "../widgets.js";
import { layered } from "./saved.js";

const MOST_SHOWN = 100;
const LISTS = [
  ["recommend", "For the user"],
  ["popular", "Popular items"],
  ["similar", "Similar to an item"],
  ["together", "Goes with an item"],
];

/** The fields that ask for a draft's list, of which the server knows nothing yet. */
function draftFields(route, { seen, days, ...options }) {
  return { ...options, ...(route === "recommend" && { seen }), ...(route === "popular" && { days }) };
}

function caption(answer, isSaved, [name, variant]) {
  if (answer.holdout) return "This user is in the holdout, and gets popular items.";
  if (isSaved) return answer.variant ? `As saved, in the variant “${answer.variant}”.` : "As saved.";
  const version =
    variant?.version == null ? "" : ` The live version stands in for version ${variant.version} until then.`;
  return `With changes that are not saved yet${name == null ? "" : `, in the variant “${name}”`}.${version}`;
}

async function absentPins(catalogue, { pin = [], n = 10 }, { items }) {
  const wanted = pin.filter(({ position }) => position <= Math.min(n, MOST_SHOWN)).map(({ item }) => item);
  const absent = [...new Set(wanted)].filter((id) => !items.some(({ item }) => item === id));
  if (!absent.length) return null;
  await catalogue.include(absent);
  return hint(
    `Pinned, but not in this list: ${absent.map((id) => catalogue.title(id)).join(", ")}. `,
    "A pin holds only between its dates, and brings back nothing that is hidden, filtered out or already had.",
  );
}

function pinsPastTheEnd({ pin = [], n = 10 }) {
  const past = pin.find(({ position }) => position > n);
  return past && hint(`The pin at position ${past.position} is not shown, since the list has ${counted(n, "item")}.`);
}

/** Gives {element, show}. `show(draft, isSaved)` takes the {options, variants} on the screen. */
export function previewPanel(card, catalogue, placement, firstUser) {
  let draft, isSaved;
  const user = userField(card, { value: firstUser, onchange: update });
  const item = itemField(card, "item", "Item on the page");
  const list = select(LISTS, "recommend");
  const variant = select([]);
  const [itemPlace, variantPlace] = [h("div", item.element), labelled("Variant", variant)];
  const result = h("div.stack.tight");

  async function produce() {
    const [route, chosen] = [list.value, item.read().item];
    if (!itemPlace.hidden && chosen == null) return hint("Choose the item that the page is about.");
    const named = draft.variants[variant.value];
    const side = named ?? draft.variants[0] ?? [];
    const options = layered(draft.options, side[1]);
    const answer = await post(`${familyPath(card)}/${route}`, {
      ...(isSaved ? { placement, variant: named?.[0] } : draftFields(route, options)),
      ...{ similar: { item: chosen }, together: { items: [chosen] } }[route],
      ...(options.n > MOST_SHOWN && { n: MOST_SHOWN }),
      ...user.read(),
      preview: true,
      explain: true,
      attributes: ["*"],
    });
    const served = draft.variants.find(([name]) => name === answer.variant) ?? side;
    const applied = layered(draft.options, served[1]);
    const absent = await absentPins(catalogue, applied, answer);
    const listed = ranking(card, catalogue, answer.items);
    // Leaving this page for an item's would lose what is not saved.
    for (const link of listed.querySelectorAll("a")) link.target = "_blank";
    return [
      h("p.hint", { role: "status" }, caption(answer, isSaved, side)),
      absent,
      pinsPastTheEnd(applied),
      listed,
      options.n > MOST_SHOWN && hint(`The preview stops at ${MOST_SHOWN} items.`),
    ];
  }

  function update() {
    itemPlace.hidden = !["similar", "together"].includes(list.value);
    if (draft) load(result, produce);
  }

  function show(current, saved) {
    [draft, isSaved] = [current, saved];
    const choices = [
      ...(isSaved ? [["", "The user's own"]] : []),
      ...draft.variants.map(([name], at) => [`${at}`, name]),
    ];
    const option = ([value, words]) => h("option", { value, selected: value === variant.value }, words);
    fill(variant, choices.map(option));
    variantPlace.hidden = !draft.variants.length;
    update();
  }

  const element = panel(
    "Preview",
    user.element,
    h("div.fields", labelled("List", list), variantPlace),
    itemPlace,
    result,
  );
  element.classList.add("preview");
  element.addEventListener("input", update);
  return { element, show };
}
