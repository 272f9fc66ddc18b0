// A file's columns, each with its first cells and a role that can be corrected.

import { h } from "../dom.js";
import { shown } from "../format.js";
import { hint } from "../widgets.js";
import { SHARED_ROLES, fieldOf, firstRoles, roleFields } from "./tasks.js";

/** Gives {element, read}, like any field. `corrections` maps columns to the roles that the user chose, and is kept up to date. */
export function columnRoles(task, { columns, sample }, existing, corrections) {
  const choices = [...Object.entries(task.roles), ["", "Ignore"]];
  const selects = firstRoles(task, columns, existing?.roles).map((role, at) =>
    h(
      "select",
      { "aria-label": `Role of ${columns[at].name}`, onchange: () => correct(at, selects[at].value) },
      choices.map(([value, label]) =>
        h("option", { value, selected: value === role, "data-field": value && fieldOf(value) }, label),
      ),
    ),
  );
  function correct(at, role) {
    selects[at].value = role;
    corrections.set(columns[at].name, role);
    const rival = selects.findIndex((other) => other !== selects[at] && other.value === role);
    if (rival >= 0 && !SHARED_ROLES.includes(role)) correct(rival, "feature" in task.roles ? "feature" : "");
  }
  columns.forEach(({ name }, at) => corrections.has(name) && correct(at, corrections.get(name)));

  const line = ({ name, type }, at) =>
    h(
      "li",
      h("div", h("strong", name), " ", h("span.tag", type)),
      h("span.hint.cells", sample.map((row) => shown(row[name])).join(" · ")),
      selects[at],
    );
  // A model that only finds the nearest rows has nothing to predict.
  const required = existing?.params.task === "search" ? [] : task.required;
  return {
    element: [
      existing?.roles.size > 0 && earlierRoles(existing, columns),
      h("ul.columns", columns.map(line)),
      task.help && hint(task.help),
    ],
    read: () =>
      roleFields(
        { ...task, required },
        columns,
        selects.map((each) => each.value),
      ),
  };
}

function earlierRoles({ roles }, columns) {
  const missing = [...roles.keys()].filter((name) => !columns.some((column) => column.name === name));
  if (!missing.length) return hint("The columns start with the roles that they had last time.");
  return h("p.failure", `The last file had columns that this one lacks: ${missing.join(", ")}. Check the roles.`);
}
