// From a file to a model: the page that takes the files and has the server look at them.

import { get, post } from "../api.js";
import { fill, h, load } from "../dom.js";
import { layOut, readAll, readingOptions } from "../fields.js";
import { counted } from "../format.js";
import { recentJobs, runningJobs } from "../jobs.js";
import { go } from "../navigation.js";
import { dropZone, hint, panel } from "../widgets.js";
import { earlierFit } from "./earlier.js";
import { planForm } from "./plan.js";
import { likeliestTask } from "./tasks.js";

let handedOver = [];

export const fileZone = (take) =>
  dropZone(
    "Drop a file here, or choose one",
    "CSV, Excel, JSON, Parquet or text. Events may come with a catalogue. Nothing is stored until you fit.",
    take,
    { multiple: true },
  );

/** Open the page with files from another page. */
export function startWith(...files) {
  handedOver = files;
  go("#/new");
}

/** With a `name`, the file becomes a new version of that model. */
export async function wizardPage(name) {
  const [{ models }, jobs] = await Promise.all([get("/v1/models"), recentJobs()]);
  const card = models.find((each) => each.name === name);
  const existing = card && (await earlierFit(card));
  const steps = h("div.stack", runningJobs(jobs.filter((job) => !existing || job.model === name)));
  const zone = fileZone(open);
  function open(...files) {
    zone.classList.add("slim");
    load(steps, async () => fileSteps(await sorted(files, existing), models, existing));
  }
  if (handedOver.length) open(...handedOver.splice(0));
  const title = existing?.state ? `Add events to ${name}` : existing ? `New version of ${name}` : "New model";
  return [h("h1", title), zone, steps];
}

const inspect = (fields, options) => post("/v1/tables/inspect", fields, options);

/** Which file to fit, which is its catalogue, and which cannot be used. */
async function sorted(files, existing) {
  if (files.length === 1) return { file: files[0], unused: [] };
  const reports = await Promise.all(files.map((data) => inspect({ data }).catch(() => null)));
  const hasEvents = reports.map((report) => report !== null && likeliestTask(report.columns) === "recommend");
  const at = Math.max(hasEvents.indexOf(true), 0);
  const takesCatalogue = hasEvents[at] && (!existing || existing.family === "recommender");
  const catalogue = takesCatalogue ? files[hasEvents.indexOf(false)] : undefined;
  const unused = files.filter((each) => each !== files[at] && each !== catalogue);
  return { file: files[at], report: reports[at], catalogue, unused };
}

function fileSteps({ file, report, catalogue, unused }, models, existing) {
  const reading = readingOptions();
  const [summary, outcome] = [hint(), h("div.outcome")];
  const plan = planForm({ file, catalogue, models, existing, readingFields: () => readAll(reading) });
  let latest;
  // The form stays on the page, with all that was typed in it, while the file is read another way.
  const look = (known) =>
    load(outcome, async () => {
      const onUpload = (done) => fill(summary, done < 1 ? `Sending: ${Math.floor(100 * done)}%` : "Reading…");
      const asked = (latest = known ?? inspect({ data: file, ...readAll(reading) }, { onUpload }));
      let found = null;
      try {
        found = await asked;
      } finally {
        if (asked === latest) {
          fill(summary, found && `${counted(found.rows, "row")} and ${counted(found.columns.length, "column")}`);
          plan.show(found);
        }
      }
    });
  look(report);
  const names = unused.map((each) => each.name).join(", ");
  return [
    panel(
      null,
      h("div.row", h("h2", file.name), summary),
      catalogue && hint(`${catalogue.name} is taken as its item catalogue.`),
      names && h("p.failure", `Not used: ${names}. A fit takes one file, and a recommender's takes a catalogue too.`),
      h("details", { onchange: () => look() }, h("summary", "Not read as it should be?"), layOut(reading)),
      outcome,
    ),
    plan.element,
  ];
}
