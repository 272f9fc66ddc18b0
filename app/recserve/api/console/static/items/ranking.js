// A list of items, as every page draws it.

import { h } from "../dom.js";
import { hint } from "../widgets.js";
import { itemLink } from "./catalogue.js";

const MARKS = { pinned: "Pinned", promoted: "Promoted", explored: "Explored" };

/**
 * `entries` are those of a list that was asked with `attributes: ["*"]`, and perhaps `explain`.
 * A title leads to the item's page, unless `pick` takes its id. `actions(id)` gives what stands beside an entry.
 */
export function ranking(card, catalogue, entries, { pick, actions, empty = "No item is left to show." } = {}) {
  if (!entries.length) return hint(empty);
  catalogue.remember(entries);
  function view(entry) {
    const { item, reason, rating } = entry;
    // By the second click of a double click, another item may be in this place.
    const onclick = (event) => event.detail > 1 || pick(item);
    const title = pick
      ? h("button.title", { type: "button", onclick }, catalogue.title(item))
      : h("a.title", { href: itemLink(card, item) }, catalogue.title(item));
    const marks = Object.keys(MARKS).map((mark) => entry[mark] && h("span.tag.good", MARKS[mark]));
    return h(
      "li",
      h(
        "div",
        h("div.row", title, marks, entry.hidden && h("span.tag.warning", "Hidden")),
        hint(catalogue.details(item)),
        reason && reason.kind !== "match" && h("p.reason", reason.text),
      ),
      h(
        "div.beside",
        rating != null && h("span.rating", { title: "Predicted rating" }, `★ ${rating.toFixed(1)}`),
        actions?.(item),
      ),
    );
  }
  return h("ol.ranking", entries.map(view));
}
