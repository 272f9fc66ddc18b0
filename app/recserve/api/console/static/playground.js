// A form for each of a model's queries, with its answer and the code that asks the same.

import { answerOf, codeOf, csvButton } from "./asking.js";
import { fill, h, load } from "./dom.js";
import { exampleOf } from "./examples.js";
import { layOut, readAll } from "./fields.js";
import { loadCatalogue } from "./items/catalogue.js";
import { modelLink } from "./navigation.js";
import { QUERIES } from "./queries.js";
import { MOST_ROWS, form, hint, notes, panel, table } from "./widgets.js";

const SOURCES = { popular: "Nothing was known to go on, so these are popular items." };
const slug = ({ title }) => title.toLowerCase().match(/\w+/g).join("-");

export async function playground(card, wanted) {
  const queries = QUERIES[card.family].filter((query) => query.applies?.(card) ?? true);
  const current = queries.find((query) => slug(query) === wanted) ?? queries[0];
  const link = (query) =>
    h(
      "a",
      { href: modelLink(card.name, "playground", slug(query)), "aria-current": query === current && "page" },
      query.title,
    );
  const menu = h("nav.menu", { "aria-label": "Queries" }, queries.map(link));
  const catalogue = card.state ? await loadCatalogue(card) : null;
  return h("div.split.narrow", menu, h("div.stack", queryPanels(card, current, await exampleOf(card), catalogue)));
}

function queryPanels(card, query, example, catalogue) {
  const inputs = query.fields(example, card, catalogue);
  const [result, code] = [h("section.panel.stack", { "aria-label": "Answer", "aria-live": "polite" }), h("div")];
  const run = () =>
    load(result, async () => {
      const fields = { ...(typeof query.fixed === "function" ? query.fixed(card) : query.fixed), ...readAll(inputs) };
      fill(code, codeOf(card, query, fields));
      const answer = await answerOf(card, query, fields);
      const rows = query.rows?.(answer, fields, card);
      const content = rows
        ? table("Answer", await titled(rows, catalogue))
        : await query.view(catalogue, fields, answer);
      return answerView(card, query, fields, answer, content);
    });
  // On a phone the form fills the screen, and the answer would arrive out of sight.
  const submit = () => run().then(() => result.scrollIntoView({ block: "nearest" }));
  if (query.waits) fill(result, hint("The answer will be shown here."));
  else run();
  return [
    panel(query.title, hint(query.about), form(submit, layOut(inputs), h("div.row", h("button.primary", "Run")))),
    result,
    code,
  ];
}

/** The rows with each item's title before its id. */
async function titled(rows, catalogue) {
  const titleName = catalogue?.attributes.find(({ role }) => role === "title")?.name;
  if (!titleName) return rows;
  await catalogue.include(rows.slice(0, MOST_ROWS).flatMap((row) => (titleName in row ? [] : (row.item ?? []))));
  return rows.map((row) => {
    const cells = Object.entries(row).filter(([name]) => name !== titleName);
    const title = row.item == null ? null : (row[titleName] ?? catalogue.title(row.item));
    return Object.fromEntries(cells.flatMap((cell) => (cell[0] === "item" ? [[titleName, title], cell] : [cell])));
  });
}

function answerView(card, query, fields, answer, content) {
  // With "How many" left empty, the page shows the server's first rows, and the download has them all.
  const whole = query.iterates && answer.total ? { limit: answer.total, ...fields } : fields;
  const { users, ...forEveryone } = fields;
  return [
    h("div.row.spread", h("h2", "Answer"), hint(`from version ${answer.version}`)),
    query.path !== "popular" && answer.source in SOURCES && hint(SOURCES[answer.source]),
    content,
    query.legend?.(answer) && hint(query.legend(answer)),
    notes(answer.notes ?? []),
    query.iterates && answer.next && hint("There are more. Raise “How many” to get them."),
    h(
      "div.row",
      !query.noCsv && csvButton(card, query, whole),
      answer.total > fields.limit &&
        csvButton(card, query, { ...fields, limit: answer.total }, `Download all ${answer.total.toLocaleString("en")}`),
      query.everyone && csvButton(card, query, forEveryone, "Download everyone's"),
    ),
  ];
}
