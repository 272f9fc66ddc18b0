// The four jobs in plain words, the roles that each gives to columns, and the fields that say so.
// `options(existing, catalogue)` gives a job's other fields, and `parameters` names those that a card has too.

import { choice, file, number } from "../fields.js";

const INPUTS = { feature: "Input", text: "Text", id: "Row id" };
const INPUTS_HELP =
  "Unless you ignore a column yourself, inputs that only identify rows are left out, and the card says which.";

const unevenColumns = () =>
  choice(
    "log_columns",
    "Uneven columns",
    [
      [null, "Compare by ratio"],
      [[], "Compare by difference"],
    ],
    "Such as spend, where a few rows dwarf the rest. Ratios keep those few from taking all the groups.",
  );
const kind = () =>
  choice("family", "Kind", [
    [null, "Live: follows new events"],
    ["lfm", "Fixed: latent factors only"],
  ]);
const catalogueFile = (value) =>
  file("Item catalogue (optional)", "A row for each item, with its title and attributes.", { name: "items", value });
const repeats = () =>
  choice("keep_earlier", "If these rows were added with other roles", [
    [null, "Refuse the file"],
    [true, "Keep both readings"],
  ]);

export const TASKS = {
  predict: {
    title: "Predict a column",
    does: "Learn a label or a number from the other columns.",
    needs: "Needs rows whose answer is known.",
    families: ["knn"],
    roles: { target: "Predict this", ...INPUTS },
    required: ["target"],
    help: INPUTS_HELP,
    options: () => [],
  },
  groups: {
    title: "Find groups",
    does: "Put like rows together, and say what sets each group apart.",
    needs: "Needs numbers, categories or text.",
    families: ["kmeans"],
    roles: { ...INPUTS, target: "Label (not used)" },
    required: [],
    help: INPUTS_HELP,
    parameters: ["k"],
    options: (existing) => [
      number("k", "Number of groups", existing?.kept.k, "Leave it empty to have it chosen."),
      ...(existing?.kept.log_columns ? [] : [unevenColumns()]),
    ],
  },
  keywords: {
    title: "Find keywords",
    does: "Get the keywords of texts, search them, and find similar ones.",
    needs: "Needs a column of text.",
    families: ["tfidf"],
    roles: { text: "Text", id: "Row id" },
    required: ["text"],
    options: () => [],
  },
  recommend: {
    title: "Recommend",
    does: "Suggest items to each user, from what people rated or bought.",
    needs: "Needs a user and an item in each row.",
    families: ["recommender", "lfm"],
    roles: {
      user: "User",
      item: "Item",
      rating: "Rating",
      weight: "Quantity",
      timestamp: "Time",
      event: "Kind of event",
      basket: "Order or session",
    },
    required: ["user", "item"],
    options: (existing, catalogue) => {
      if (!existing) return [kind(), catalogueFile(catalogue)];
      return existing.family === "lfm" ? [] : [catalogueFile(catalogue), repeats()];
    },
  },
};

/** Any number of columns can have these roles. The others go to one column each. */
export const SHARED_ROLES = ["feature", "text", ""];

export const fieldOf = (role) => `${role}_column${SHARED_ROLES.includes(role) ? "s" : ""}`;

export function likeliestTask(columns) {
  const has = (role) => columns.some((column) => column.role === role);
  if (has("user") && has("item")) return "recommend";
  if (has("target")) return "predict";
  return has("text") || columns.every((column) => column.type === "text") ? "keywords" : "groups";
}

/** The role of each column in a task, from the `earlier` version's or else those that the server found. "" ignores one. */
export function firstRoles(task, columns, earlier) {
  const kept = columns.map(({ name }) => (earlier?.get(name) in task.roles ? earlier.get(name) : ""));
  // Another system's events may come under other names. What a model predicts or reads must never change by a guess.
  if (earlier?.size && (!("user" in task.roles) || task.required.every((role) => kept.includes(role)))) return kept;
  const otherwise = "feature" in task.roles ? "feature" : "";
  const roles = columns.map(({ role }) => (role in task.roles ? role : otherwise));
  const propose = (role, at) => task.required.includes(role) && !roles.includes(role) && at >= 0 && (roles[at] = role);
  propose("target", roles.lastIndexOf("feature"));
  propose(
    "text",
    columns.findLastIndex((column, at) => column.type === "text" && !roles[at]),
  );
  return roles;
}

export function roleFields(task, columns, roles) {
  const named = (role) => columns.filter((_, at) => roles[at] === role).map((column) => column.name);
  const missing = task.required.find((role) => !roles.includes(role));
  if (missing) throw new Error(`Give one column the role “${task.roles[missing]}”.`);
  const fields = {};
  for (const role of Object.keys(task.roles).filter((each) => !SHARED_ROLES.includes(each))) {
    fields[fieldOf(role)] = named(role)[0] ?? null;
  }
  // A fit can find an id that a look at the names cannot: a first column such as sku, if its cells all differ.
  if (fields.id_column === null && !columns.some((column) => column.role === "id")) delete fields.id_column;
  if (roles.includes("text")) fields.text_columns = named("text");
  if ("feature" in task.roles && roles.includes("")) fields.feature_columns = named("feature");
  return fields;
}
