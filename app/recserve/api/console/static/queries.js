// The playground's queries for each family: what to ask for (`fields`), and how an answer lies in a table (`rows`).
// `applies` says which models have the query, `fixed` are fields sent unless given, and `waits` keeps it from running
// when opened. `legend` explains an answer's columns, and `view` draws an answer that is no table.
// `noCsv` and `everyone` are for the downloads, and the other properties are those of asking.js.

import { h } from "./dom.js";
import { whyInWords } from "./explore/why.js";
import { choice, file, json, lines, number, passage, row, text } from "./fields.js";
import { percent } from "./format.js";
import { featureValue } from "./groups.js";
import { filterField } from "./items/filters.js";
import { itemField, itemsField } from "./items/picker.js";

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
// A model of latent factors has no catalogue, and knows its items by their ids alone.
const oneItem = (card, value) =>
  card.state ? itemField(card, "item", "Item", { value }) : text("item", "Item", value);
const someItems = (card, name, label, value) =>
  card.state ? itemsField(card, name, label, { value }) : lines(name, label, value);
const person = ({ user }, card) => [text("user", "User", user), someItems(card, "history", "Items of a visit")];
const rules = (card) => [
  someItems(card, "exclude", "Leave out these items"),
  someItems(card, "only", "Only these items"),
];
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

const MOST_CLASSES = 20;

function predictionRows({ ids, predictions, low, high, classes, probabilities }) {
  const chance = (row, label) => percent(probabilities[row][classes.indexOf(label)]);
  return zipped({ id: ids, prediction: predictions, low, high }).map((line, row) => {
    if (!classes) return line;
    const labels = classes.length > MOST_CLASSES ? [] : classes;
    const chances = labels.map((label) => [`chance of ${label}`, chance(row, label)]);
    return { ...line, ...(labels.length ? Object.fromEntries(chances) : { chance: chance(row, line.prediction) }) };
  });
}

const scoreRow = ({ accuracy, auc, rmse, per_class, ...tried }) => ({
  ...tried,
  "right answers": accuracy == null ? null : percent(accuracy),
  AUC: auc,
  "typical error": rmse,
  ...Object.fromEntries((per_class ?? []).map(({ label, recall }) => [`recall of ${label}`, percent(recall)])),
});

const KNN = [
  {
    title: "Predict",
    path: "predict",
    about: "The answer for a new row. A cell left empty gets a typical value.",
    applies: (card) => card.params.task !== "search",
    fields: inputRow,
    fixed: ({ params }) => (params.task === "classification" ? { probabilities: true } : {}),
    rows: predictionRows,
    legend: ({ low }) => low && "For about nine rows in ten, the true value lies between low and high.",
  },
  {
    title: "Nearest rows",
    path: "neighbors",
    about: "The fitted rows most like a new one.",
    fields: (example, card) => [...inputRow(example, card), number("k", "How many")],
    rows: ({ ids, neighbors, distances, labels }) =>
      rankedEach(
        neighbors.map((neighbor, at) => zipped({ neighbor, label: labels?.[at], distance: distances[at] })),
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
    rows: (answer) => answer.results.map(scoreRow),
  },
];

function trait(card, answer, { feature, value, overall }) {
  const [own, all] = [value, overall].map((each) => featureValue(card, answer, feature, each));
  return `${feature} ${own} (overall ${all})`;
}

const KMEANS = [
  {
    title: "The groups",
    path: "centroids",
    method: "GET",
    about: "What sets each group apart, and its most typical rows.",
    fields: () => [],
    rows: (answer, _, card) =>
      answer.descriptions.map(({ label, features, terms, typical }, group) => ({
        group,
        rows: answer.sizes[group],
        label,
        means: features.length ? features.map((each) => trait(card, answer, each)).join("; ") : null,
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
    about: "The group of each fitted row, or the rows of one group.",
    fields: (_, { params }) => [
      choice("cluster", "Group", [[null, "All"], ...Array.from({ length: params.k }, (_, at) => [at, `Group ${at}`])]),
      limit(),
    ],
    rows: (answer) => zipped({ id: answer.ids, group: answer.clusters }),
  },
];

/** An excerpt with its matches marked. The server counts characters, where JavaScript counts UTF-16 units. */
function marked(excerpt, highlights) {
  const [characters, edges] = [[...excerpt], [0, ...highlights.flat()]];
  const parts = edges.map((start, at) => characters.slice(start, edges[at + 1]).join(""));
  return h(
    "span.excerpt",
    parts.map((part, at) => (at % 2 ? h("mark", part) : part)),
  );
}

const hit = ({ id, excerpt, highlights, score }) => ({
  id,
  excerpt: excerpt && marked(excerpt, highlights ?? []),
  score,
});
const hits = (answer) => ranked(answer.results.map(hit));
const matching = () =>
  choice("forgiving", "Matching", [
    [null, "Whole words"],
    [true, "Forgive slips and unfinished words"],
  ]);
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
    about: "The keywords of a text that the model has not seen.",
    fields: (example) => [passage("data", "Text", example.text ?? example.query), count(), ...orFile()],
    rows: keywordRows,
  },
  {
    title: "Search",
    path: "search",
    about: "The documents that best answer a query.",
    fixed: { excerpts: true },
    fields: ({ query }) => [text("query", "Query", query), matching(), count()],
    rows: hits,
  },
  {
    title: "Many searches",
    path: "search/batch",
    about: "Several queries in one call.",
    fixed: { excerpts: true },
    fields: ({ query }) => [lines("queries", "Queries", listOf(query)), matching(), count()],
    rows: (answer, fields) =>
      rankedEach(
        answer.results.map((found) => found.map(hit)),
        fields.queries,
        "query",
      ),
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
  fields: ({ user }, ...model) => [lines("users", "Users", listOf(user)), count(), seen(), ...more(...model)],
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
    fields: (example, card) => [...person(example, card), count(), seen(), ...rules(card)],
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

function filter(catalogue) {
  const { element, read } = filterField(catalogue);
  return { element: h("details.whole-row", h("summary", "Filter"), element), read };
}

const listOptions = (card, catalogue) => [
  json("boost", "Boost", '[{"filter": {"brand": "a"}, "factor": 2}]'),
  ...rules(card),
  filter(catalogue),
];
const list = (title, path, about, own) => ({
  title,
  path,
  about,
  counted: true,
  fixed: { attributes: ["*"] },
  fields: (example, card, catalogue) => [
    ...own(example, card),
    count(),
    number("diversity", "Diversity", null, "From 0 to 1."),
    ...listOptions(card, catalogue),
  ],
  rows: itemRows,
});
const RECORD = { method: "GET", noCsv: true };

const RECOMMENDER = [
  list("Recommend", "recommend", "The best items for a user, for a visit, or for both.", (example, card) => [
    ...person(example, card),
    seen(),
  ]),
  list("Similar items", "similar", "Alternatives to an item.", ({ item }, card) => [oneItem(card, item)]),
  list("Bought together", "together", "What completes a basket.", ({ item }, card) => [
    someItems(card, "items", "Items in the basket", listOf(item)),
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
    fixed: {
      rows: [
        { list: "recommend", n: 3 },
        { list: "popular", n: 3 },
      ],
    },
    fields: (example, card) => [
      ...person(example, card),
      json("rows", "Rows", '[{"list": "recommend"}, {"list": "popular"}]'),
    ],
    rows: ({ rows }) => rows.flatMap((row, at) => itemRows(row).map((line) => ({ list: at + 1, ...line }))),
  },
  {
    title: "Why this item?",
    path: "why",
    about: "Where an item stands in a user's list and why, or which rule keeps it out.",
    noCsv: true,
    pythonNeeds: { user: null },
    fields: (example, card, catalogue) => [
      ...person(example, card),
      oneItem(card, example.item),
      seen(),
      filter(catalogue),
    ],
    view: whyInWords,
  },
  {
    title: "Predict ratings",
    path: "predict",
    about: "The ratings that a user would give.",
    applies: (card) => "ratings" in card.params,
    fields: (example, card) => [...person(example, card), someItems(card, "items", "Items", listOf(example.item))],
    rows: ({ items, ratings, known }) => zipped({ item: items, rating: ratings, known }),
  },
  { ...batch(listOptions), counted: true },
  {
    title: "Audience of an item",
    path: "audience",
    about: "The users likeliest to want an item, without those who have it.",
    fields: ({ item }, card) => [oneItem(card, item), number("active_days", "Active in the last days"), count()],
    rows: (answer) => ranked(answer.users),
  },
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
    fields: ({ item }, card) => [oneItem(card, item)],
    rows: ({ version, ...item }) => [entryRow(item)],
  },
  {
    ...PAGE,
    title: "Events",
    path: "events",
    about: "The stored events, oldest first.",
    fields: (_, card) => [text("user", "User"), oneItem(card), limit()],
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
