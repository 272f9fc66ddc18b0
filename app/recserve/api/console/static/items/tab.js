// A recommender's catalogue: finding an item, the hidden ones, the attributes' roles, and adding a file.

import { familyPath, post } from "../api.js";
import { fill, h, later, load } from "../dom.js";
import { layOut, readAll, readingOptions, text } from "../fields.js";
import { counted } from "../format.js";
import { modelLink } from "../navigation.js";
import { refitButton } from "../versions.js";
import { button, dropZone, hint, notes, panel } from "../widgets.js";
import { itemLink, loadCatalogue } from "./catalogue.js";
import { allPagesButton } from "./downloads.js";
import { hidingButton, itemFinder, itemPage } from "./item.js";
import { redrawWith, takeReceipt } from "./receipt.js";
import { rolesPanel } from "./roles.js";

const ITEMS_SHOWN = 8;
const DOWNLOADED_AT_ONCE = 5000;

export async function itemsTab(card, item) {
  if (item) return itemPage(card, item);
  const receipt = takeReceipt();
  const catalogue = await loadCatalogue(card, receipt.fresh);
  const upload = uploadPanel(card);
  const isDescribed = catalogue.attributes.length > 0;
  const listed = panel(
    `${counted(catalogue.listed, "item")} can be listed`,
    itemFinder(card),
    itemList(card, catalogue, false),
    h("div.row", allPagesButton(card, "catalogue", { limit: DOWNLOADED_AT_ONCE }, "Download the catalogue", "items")),
  );
  const hidden =
    catalogue.hidden > 0 && panel(counted(catalogue.hidden, "hidden item"), itemList(card, catalogue, true));
  return [
    receipt.element,
    !isDescribed && upload,
    h("div.tiles.wide.uneven", h("div.stack", listed, hidden), rolesPanel(card, catalogue)),
    isDescribed && upload,
  ];
}

function itemList(card, catalogue, hidden) {
  const line = ({ item }) =>
    h(
      "li",
      h("a.item-link", { href: itemLink(card, item) }, catalogue.label(item)),
      hidden && hidingButton(card, item, catalogue.title(item), true),
    );
  async function content(page, earlier) {
    const { items, next } = await catalogue.rows({ hidden, limit: ITEMS_SHOWN, ...page });
    const all = [...earlier, ...items];
    async function more() {
      await load(list, () => content({ cursor: next }, all));
      list.querySelectorAll("a")[all.length]?.focus();
    }
    return [h("ul.records", all.map(line)), next && h("div.row", button("Show more", more, ".link"))];
  }
  const list = later(() => content({}, []));
  return list;
}

function uploadPanel(card) {
  const options = [text("item_column", "Column with the item's id"), ...readingOptions()];
  const outcome = h("div.stack.outcome", { role: "status" });
  const upload = (file) =>
    load(outcome, async () => {
      fill(outcome, hint(`Sending ${file.name}…`));
      const written = await post(`${familyPath(card)}/items`, { data: file, ...readAll(options) });
      // The user may have gone elsewhere meanwhile.
      if (outcome.isConnected) redrawWith(written.revision, uploadReceipt(card, written));
    });
  const zone = dropZone(
    "Drop an item catalogue here, or choose one",
    "A row for each item: its id as in the events, a title, and any attributes to filter by.",
    upload,
  );
  return panel(null, zone, h("details", h("summary", "Say how to read the file"), layOut(options)), outcome);
}

function uploadReceipt(card, written) {
  const lists = Object.entries(written.lists).map(([name, at]) => `${name} was split into lists at ${at}`);
  return [
    h(
      "p",
      h("strong", `Stored ${counted(written.accepted, "item")}`),
      `, by the id in ${written.columns.item}. Titles and filters work at once, and the next fit learns from them.`,
    ),
    notes([...lists, ...written.notes]),
    h("div.row", h("a.button.primary", { href: modelLink(card.name) }, "See the recommendations"), refitButton(card)),
  ];
}
