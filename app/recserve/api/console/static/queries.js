// The playground's queries for each family: what to ask for (`fields`), and how an answer lies in a table (`rows`).
// `applies` says which models have the query, `fixed` are fields sent unless given, and `waits` keeps it from running
// when opened. `noCsv` and `everyone` are for the downloads, and the other properties are those of asking.js.

import { choice, file, json, lines, number, row, text } from "./fields.js";
import { shown } from "./format.js";

const count = () => number("n", "How many", 10);
const limit = () => number("limit", "How many", 20);
const listOf = (value) => (value == null ? [] : [value]);
const orFile = () => [
  file("Or a file of rows", "It takes the place of what is typed."),
  lines("keep", "Columns to repeat in the CSV"),
];
const seen = () =>
  choice("seen", "Items already seen", [
    [null, "Leave out"],
    ["include", "Include"],
    ["only", "Only those"],
  ]);
const person = ({ user }) => [text("user", "User", user), lines("history", "Items of a visit")];
const rules = () => [lines("exclude", "Leave out these items"), lines("only", "Only these items")];
const PAGE = { method: "GET", iterates: true, fields: () => [limit()] };

/** Rows from parallel lists. Lists that the answer lacks are left out. */
function zipped(lists) {
  const present = Object.entries(lists).filter(([, list]) => list);
  return present[0][1].map((_, at) => Object.fromEntries(present.map(([name, list]) => [name, list[at]])));
}

const ranked = (entries) => entries.map((entry, at) => ({ rank: at + 1, ...entry }));
/** Rows from a ranking for each input row, which is named by its id if it has one. */
const rankedEach = (lists, ids, name = "row") =>
  lists.flatMap((entries, at) => ranked(entries).map((entry) => ({ [name]: ids?.[at] ?? at, ...entry })));

function inputRow({ row: example }, { data }) {
  const { features = [], text: texts = [] } = data.columns;
  return [row([...features, ...texts], example, texts), ...orFile()];
}

const KNN = [
  {
    title: "Predict",
    path: "predict",
    about: "The answer for a new row. A cell left empty gets a typical value.",
    applies: (card) => card.params.task !== "search",
    fields: inputRow,
    rows: (answer) => zipped({ id: answer.ids, prediction: answer.predictions, confidence: answer.confidences }),
  },
  {
    title: "Nearest rows",
    path: "neighbors",
    about: "The fitted rows most like a new one.",
    fields: (example, card) => [...inputRow(example, card), number("k", "How many")],
    rows: ({ ids, neighbors, distances }) =>
      rankedEach(
        neighbors.map((neighbor, at) => zipped({ neighbor, distance: distances[at] })),
        ids,
      ),
  },
  {
    title: "Test on a file",
    path: "evaluate",
    about: "Score the model on rows whose answer is known, and that it has not seen.",
    applies: (card) => card.params.task !== "search",
    waits: true,
    fields: () => [
      file("A file of rows"),
      json("k", "Values of k", "[1, 5, 15]"),
      lines("metric", "Metrics", [], "l1, l2 or cosine, one to a line."),
    ],
    rows: (answer) => answer.results,
  },
];

const trait = ({ feature, value, overall }) => `${feature} ${shown(value)} (overall ${shown(overall)})`;

const KMEANS = [
  {
    title: "The groups",
    path: "centroids",
    method: "GET",
    about: "What sets each group apart, and its most typical rows.",
    fields: () => [],
    rows: ({ descriptions, sizes }) =>
      descriptions.map(({ label, features, terms, typical }, group) => ({
        group,
        rows: sizes[group],
        label,
        means: features.length ? features.map(trait).join("; ") : null,
        terms: terms.length ? terms : null,
        "typical rows": typical,
      })),
  },
  {
    title: "Group of a new row",
    path: "cluster",
    about: "The nearest group. A cell left empty gets a typical value.",
    fields: inputRow,
    rows: (answer) => zipped({ id: answer.ids, group: answer.clusters, distance: answer.distances }),
  },
  {
    ...PAGE,
    title: "Group of each row",
    path: "assignments",
    about: "The group of each fitted row.",
    rows: (answer) => zipped({ id: answer.ids, group: answer.clusters }),
  },
];

const hits = (answer) => ranked(answer.results);
const keywordRows = (answer) => rankedEach(answer.keywords, answer.ids, "text");

const TFIDF = [
  {
    title: "Keywords of a document",
    path: "keywords",
    about: "The keywords of fitted documents.",
    fields: ({ id }) => [lines("ids", "Document ids", listOf(id)), count()],
    rows: keywordRows,
  },
  {
    title: "Keywords of new text",
    path: "keywords",
    about: "The keywords of texts that the model has not seen.",
    fields: (example) => [lines("data", "Texts", listOf(example.text ?? example.query)), count(), ...orFile()],
    rows: keywordRows,
  },
  {
    title: "Search",
    path: "search",
    about: "The documents that best answer a query.",
    fields: ({ query }) => [text("query", "Query", query), count()],
    rows: hits,
  },
  {
    title: "Many searches",
    path: "search/batch",
    about: "Several queries in one call.",
    fields: ({ query }) => [lines("queries", "Queries", listOf(query)), count()],
    rows: (answer, fields) => rankedEach(answer.results, fields.queries, "query"),
  },
  {
    title: "Similar documents",
    path: "similar",
    about: "The documents most like a fitted one.",
    fields: ({ id }) => [text("id", "Document id", id), count()],
    rows: hits,
  },
  {
    ...PAGE,
    title: "Terms",
    path: "terms",
    about: "The model's terms, those in the most documents first.",
    rows: (answer) => answer.terms,
  },
];

const entryRow = ({ attributes, ...entry }) => ({ item: entry.item, ...attributes, ...entry });
const itemRows = (answer) => ranked(answer.items.map(entryRow));
const batch = (more) => ({
  title: "Many users",
  path: "recommend/batch",
  about: "A list for each of these users, or for everyone as a download.",
  everyone: true,
  // Without `users` the server would send everyone's lists, which are too many for a page.
  fixed: { users: [] },
  fields: ({ user }) => [lines("users", "Users", listOf(user)), count(), seen(), ...more()],
  rows: ({ results }) =>
    rankedEach(
      results.map(({ items }) => items.map(entryRow)),
      results.map(({ user }) => user),
      "user",
    ),
});

const LFM = [
  {
    title: "Recommend",
    path: "recommend",
    about: "The best items for a user, for a new visitor's items, or for both.",
    fields: (example) => [...person(example), count(), seen(), ...rules()],
    rows: itemRows,
  },
  {
    title: "Similar items",
    path: "similar",
    about: "The items most like this one, by who has them.",
    fields: ({ item }) => [text("item", "Item", item), count()],
    rows: itemRows,
  },
  {
    title: "Predict a rating",
    path: "predict",
    about: "The rating that a user would give an item.",
    applies: (card) => card.params.task !== "ranking",
    fields: (example) => [row(["user", "item"], example, ["user", "item"]), ...orFile()],
    rows: ({ ratings, low, high, known }) => zipped({ rating: ratings, low, high, known }),
  },
  batch(rules),
  {
    ...PAGE,
    title: "Factors",
    path: "factors",
    about: "The vector of each item or user.",
    fixed: { side: "items" },
    fields: () => [
      choice("side", "Of", [
        [null, "Items"],
        ["users", "Users"],
      ]),
      limit(),
    ],
    rows: (answer) => zipped({ id: answer.ids, bias: answer.biases, factors: answer.factors }),
  },
  {
    title: "Every prediction",
    path: "matrix",
    method: "GET",
    about: "Each user's prediction for each item. This is for small models.",
    waits: true,
    fields: () => [],
    rows: ({ users, items, ratings }) =>
      users.flatMap((user, at) => items.map((item, column) => ({ user, item, rating: ratings[at][column] }))),
  },
];

const filter = () => json("filter", "Filter", '{"year": {"gte": 1990}}');
const listOptions = () => [filter(), json("boost", "Boost", '[{"filter": {"brand": "a"}, "factor": 2}]'), ...rules()];
const list = (title, path, about, own) => ({
  title,
  path,
  about,
  counted: true,
  fixed: { attributes: ["*"] },
  fields: (example) => [
    ...own(example),
    count(),
    number("diversity", "Diversity", null, "From 0 to 1."),
    ...listOptions(),
  ],
  rows: itemRows,
});
const RECORD = { method: "GET", noCsv: true };

const RECOMMENDER = [
  list("Recommend", "recommend", "The best items for a user, for a visit, or for both.", (example) => [
    ...person(example),
    seen(),
  ]),
  list("Similar items", "similar", "Alternatives to an item.", ({ item }) => [text("item", "Item", item)]),
  list("Bought together", "together", "What completes a basket.", ({ item }) => [
    lines("items", "Items in the basket", listOf(item)),
    text("user", "User"),
  ]),
  list("Search", "search", "The items that match what was typed. With no query, every item does.", () => [
    text("query", "Query"),
    text("user", "User"),
  ]),
  list("Popular", "popular", "What is popular, overall or lately.", () => [number("days", "In the last days")]),
  {
    title: "A page of lists",
    path: "page",
    about: "Several lists that share no item.",
    counted: true,
    fixed: { rows: [{ list: "recommend", n: 3 }, { list: "popular", n: 3 }] },
    fields: (example) => [...person(example), json("rows", "Rows", '[{"list": "recommend"}, {"list": "popular"}]')],
    rows: ({ rows }) => rows.flatMap((row, at) => itemRows(row).map((line) => ({ list: at + 1, ...line }))),
  },
  {
    title: "Why this item?",
    path: "why",
    about: "Where an item stands in a user's list and why, or which rule keeps it out.",
    noCsv: true,
    pythonNeeds: { user: null },
    fields: (example) => [...person(example), text("item", "Item", example.item), seen(), filter()],
    rows: ({ rank, score, because, excluded }) =>
      excluded ? [{ "kept out as": excluded }] : [{ rank, signal: "all", contribution: score }, ...because],
  },
  {
    title: "Predict ratings",
    path: "predict",
    about: "The ratings that a user would give.",
    applies: (card) => "ratings" in card.params,
    fields: (example) => [...person(example), lines("items", "Items", listOf(example.item))],
    rows: ({ items, ratings, known }) => zipped({ item: items, rating: ratings, known }),
  },
  { ...batch(listOptions), counted: true },
  {
    ...RECORD,
    title: "A user",
    path: "users",
    python: "user",
    about: "A user's number of events, and segment.",
    fields: ({ user }) => [text("user", "User", user)],
    rows: ({ version, ...user }) => [user],
  },
  {
    ...RECORD,
    title: "An item",
    path: "items",
    python: "item",
    about: "An item's attributes.",
    fields: ({ item }) => [text("item", "Item", item)],
    rows: ({ version, ...item }) => [entryRow(item)],
  },
  {
    ...PAGE,
    title: "Events",
    path: "events",
    about: "The stored events, oldest first.",
    fields: () => [text("user", "User"), text("item", "Item"), limit()],
    rows: (answer) => answer.events,
  },
  {
    ...PAGE,
    title: "Catalogue",
    path: "catalogue",
    python: "items",
    about: "The stored items.",
    rows: (answer) => answer.items,
  },
];

export const QUERIES = { knn: KNN, kmeans: KMEANS, tfidf: TFIDF, lfm: LFM, recommender: RECOMMENDER };
