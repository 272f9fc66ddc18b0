// Downloading an answer that comes in pages.

import { familyPath, send } from "../api.js";
import { action, saveFile } from "../widgets.js";

/** A button that saves all pages of a GET as one CSV file. */
export function allPagesButton(card, path, fields, label, filename) {
  return action(label, async () => {
    const pages = [];
    let cursor;
    do {
      const request = { method: "GET", path: `${familyPath(card)}/${path}`, fields: { ...fields, ...cursor } };
      const answer = await send(request, { headers: { Accept: "text/csv" } });
      pages.push(pages.length ? withoutHeader(await answer.response.text()) : answer.response);
      const next = answer.getResponseHeader("X-Next-Cursor");
      cursor = next && { cursor: next };
    } while (cursor);
    saveFile(new Blob(pages, { type: "text/csv" }), `${card.name}-${filename}.csv`);
  });
}

// A quoted name may hold a line break.
const withoutHeader = (text) => text.replace(/^(?:"[^"]*"|[^"\n])*\n/, "");
