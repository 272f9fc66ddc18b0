// A recommender's saved placements, and the way to a new one.

import { h } from "../dom.js";
import { counted, when } from "../format.js";
import { go, modelLink } from "../navigation.js";
import { form, hint, labelled, panel } from "../widgets.js";
import { placementEditor } from "./editor.js";
import { optionsInWords } from "./options.js";
import { listPlacements } from "./saved.js";

const linkTo = (card, name) => modelLink(card.name, "placements", encodeURIComponent(name));

function tile(card, { name, options, variants, started }) {
  return h(
    "article.panel.stack.tile",
    h(
      "div.row.spread",
      h("h2", h("a", { href: linkTo(card, name) }, name)),
      started && h("span.tag.good", "Experiment"),
    ),
    h("p", optionsInWords({ n: 10, ...options })),
    started && hint(`${counted(variants.length, "variant")} since ${when(started)}`),
  );
}

function newPlacement(card, placements) {
  const input = h("input", { required: true, maxlength: 64, placeholder: "home", autocapitalize: "off" });
  function open() {
    const name = input.value.trim();
    if (/\/|^\.{0,2}$/.test(name)) throw new Error("Choose a name with a letter or a digit, and without a slash.");
    if (placements.some((each) => each.name === name)) throw new Error(`There is a placement “${name}” already.`);
    go(linkTo(card, name));
  }
  return panel(
    "New placement",
    hint("A placement is a place where lists are shown. Your page sends its name, so a campaign needs no deploy."),
    form(open, h("div.row.controls", labelled("Name", input), h("button.primary", "Set it up"))),
  );
}

export async function placementsTab(card, name) {
  if (name) return placementEditor(card, name);
  const placements = await listPlacements(card);
  return [
    placements.length > 0 &&
      h(
        "div.tiles",
        placements.map((each) => tile(card, each)),
      ),
    newPlacement(card, placements),
  ];
}
