// The form that chooses the job, the roles of the columns and the name, and then fits.

import { get } from "../api.js";
import { fill, h, problem } from "../dom.js";
import { rememberRow } from "../examples.js";
import { readAll } from "../fields.js";
import { follow, progressBar } from "../jobs.js";
import { go, modelLink } from "../navigation.js";
import { form, hint, notes, panel } from "../widgets.js";
import { columnRoles } from "./columns.js";
import { keptParameters } from "./earlier.js";
import { startFit } from "./fitting.js";
import { nameField } from "./naming.js";
import { TASKS, likeliestTask } from "./tasks.js";

/** Gives {element, show}. `show` takes each new report of how the file reads, or null if it cannot be read. */
export function planForm({ file, catalogue, models, existing, readingFields }) {
  const offered = Object.keys(TASKS).filter((id) => !existing || TASKS[id].families.includes(existing.family));
  // Each job's options and corrected roles outlast a change of job, and of how the file is read.
  const options = Object.fromEntries(offered.map((id) => [id, optionsOf(TASKS[id], existing, catalogue)]));
  const corrections = Object.fromEntries(offered.map((id) => [id, new Map()]));
  const [columnsPlace, notesPlace, optionsPlace] = [h("div.stack"), h("div.outcome"), h("div.fields")];
  const progressPlace = h("div.outcome");
  let report, roles, current, chosen;

  const family = () => existing?.family ?? readAll(options[current]).family ?? TASKS[current].families[0];
  const name = nameField(file.name, models, existing, family);

  function draw() {
    current = chosen ?? (existing ? offered[0] : likeliestTask(report.columns));
    radios[offered.indexOf(current)].checked = true;
    roles = columnRoles(TASKS[current], report, existing, corrections[current]);
    fill(columnsPlace, roles.element);
    fill(
      optionsPlace,
      name.element,
      options[current].map((each) => each.element),
    );
    fill(notesPlace, notes(report.notes));
    name.explain();
  }

  /** Resolves to the model and its job. */
  async function start(fields, progress) {
    const model = { family: family(), ...name.read() };
    progress.element.querySelector("h2").textContent = `Fitting ${model.name}`;
    try {
      return { model, job: await startFit(model, fields, progress) };
    } catch (error) {
      if (error.code === "already_exists" && name.yieldTo((await get("/v1/models")).models))
        return start(fields, progress);
      if (error.code === "invalid_items") error.message += " You can fit without it, and then add it under Items.";
      if (!element.isConnected)
        document.querySelector("main").prepend(problem({ message: `${file.name} was refused. ${error.message}` }));
      throw error;
    }
  }

  async function fit() {
    const { family: _, ...given } = readAll(options[current]);
    if (given.items && family() !== "recommender") throw new Error("Only a live recommender takes an item catalogue.");
    const fields = { data: file, ...readingFields(), ...roles.read(), ...given };
    const progress = progressBar(`Fitting ${name.read().name}`);
    fill(progressPlace, progress.element);
    controls.disabled = true;
    progress.cancel.focus();
    progress.element.scrollIntoView({ block: "center" });
    try {
      const { model, job } = await start(fields, progress);
      rememberRow(model.name, report.sample[0]);
      const addsEvents = model.family === "recommender" && !model.isNew;
      await follow(job, progress, () => element.isConnected).catch((error) => {
        const stored = addsEvents || (model.family === "recommender" && error.code !== "cancelled");
        if (stored) error.message += " The file's events are stored. You can undo that under Imports.";
        if (stored) error.link = { href: modelLink(model.name, "imports"), label: "Go to Imports" };
        throw error;
      });
      if (element.isConnected) go(addsEvents ? modelLink(model.name, "imports") : modelLink(model.name));
    } finally {
      fill(progressPlace);
      controls.disabled = false;
      submit.focus();
    }
  }

  function choose(id) {
    chosen = id;
    draw();
  }

  const radios = offered.map((id) => h("input", { type: "radio", name: "task", onchange: () => choose(id) }));
  const choices = offered.map((id, at) =>
    h("label.choice", h("strong", radios[at], TASKS[id].title), h("span.hint", TASKS[id].does)),
  );
  const submit = h("button.primary", "Fit the model");
  const controls = h(
    "fieldset.stack",
    { onchange: () => name.explain() },
    panel("1. Choose the job", h("div.tiles.four", { role: "radiogroup", "aria-label": "Job" }, choices)),
    panel("2. Check the columns", columnsPlace, notesPlace),
    panel(
      "3. Fit",
      optionsPlace,
      h("div.row", submit, hint("Other settings are chosen for you, and the card says how well they do.")),
    ),
  );
  const element = h("div", { hidden: true }, form(fit, controls, progressPlace));

  function show(found) {
    element.hidden = !found;
    report = found;
    if (found) draw();
  }
  return { element, show };
}

function optionsOf(task, existing, catalogue) {
  return [...task.options(existing, catalogue), ...(existing ? keptParameters(existing, task.parameters ?? []) : [])];
}
