// After a write, the page is drawn again, and says what was done.

import { h } from "../dom.js";
import { refresh } from "../navigation.js";

let pending = null;

export function redrawWith(revision, ...content) {
  pending = { address: location.hash, revision, content };
  refresh();
}

/** The receipt of the write that led to this drawing, if any. `fresh` makes any worker answer with that write. */
export function takeReceipt() {
  const receipt = pending?.address === location.hash && pending;
  pending = null;
  return {
    element: receipt && h("section.panel.stack.receipt", { role: "status" }, receipt.content),
    fresh: receipt ? { revision: receipt.revision } : {},
  };
}
