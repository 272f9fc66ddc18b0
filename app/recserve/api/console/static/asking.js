// Asking a model a query, downloading the answer, and showing the code that does the same.
//
// A query is {path, method?, python?, iterates?, counted?}. `method` is POST unless given, and the client's method is
// named after the path unless `python` names it.

import { call, familyPath, send } from "./api.js";
import { h } from "./dom.js";
import { curl, python } from "./snippets.js";
import { action, codeBlock, saveFile } from "./widgets.js";

const nameOf = (query) => query.python ?? query.path.replace("/", "_");
const requestOf = (card, query, fields) => ({
  method: query.method ?? "POST",
  path: `${familyPath(card)}/${query.path}`,
  fields,
});

// A recommender's report counts every list. Those tried here must not pass for lists that customers ignored.
// A page of lists says so in each of its rows.
function previewed(fields) {
  if (fields?.rows === undefined) return { ...fields, preview: true };
  return Array.isArray(fields.rows) ? { ...fields, rows: fields.rows.map(previewed) } : fields;
}
const ownRequest = (card, query, fields) => requestOf(card, query, query.counted ? previewed(fields) : fields);

export const answerOf = (card, query, fields) => call(ownRequest(card, query, fields));

export function csvButton(card, query, fields, label = "Download CSV") {
  return action(label, async () => {
    const { response } = await send(ownRequest(card, query, fields), { headers: { Accept: "text/csv" } });
    saveFile(response, `${card.name}-${nameOf(query)}.csv`);
  });
}

export function codeOf(card, query, fields) {
  const inPython = python(card, nameOf(query), { ...query.pythonNeeds, ...fields }, query.iterates);
  return h("div.snippets", codeBlock("curl", curl(requestOf(card, query, fields))), codeBlock("Python", inPython));
}
