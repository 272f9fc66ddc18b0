// Fits as jobs: their progress, cancelling them, and those that failed while nobody watched.

import { get, remove } from "./api.js";
import { fill, h, problem } from "./dom.js";
import { failureLine } from "./health.js";
import { go, modelLink } from "./navigation.js";
import { button, hint } from "./widgets.js";

const POLL_MILLISECONDS = 250;
const RETRY_MILLISECONDS = 1000;
const DISMISSED = "recserve.dismissed.";
const WEEK_MILLISECONDS = 7 * 86_400_000;
export const AS_JOB = { Prefer: "respond-async" };

const isOpen = (job) => job.state === "queued" || job.state === "running";
const pause = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

/** A bar with a stage and a Cancel button, which aborts `signal`. */
export function progressBar(title) {
  const controller = new AbortController();
  const bar = h("progress", { max: 1, "aria-label": title });
  const stage = h("span", { role: "status" });
  const share = h("span");
  const cancel = button("Cancel", () => {
    controller.abort(new Error("The fit was cancelled."));
    stage.textContent = "cancelling";
  });
  const element = h(
    "section.panel.stack",
    h("div.row.spread", h("h2", title), cancel),
    bar,
    h("div.row.spread.hint", stage, share),
  );
  function report(text, done) {
    if (!controller.signal.aborted && stage.textContent !== text) stage.textContent = text;
    bar.value = done;
    share.textContent = `${Math.floor(100 * done)}%`;
  }
  return { element, cancel, report, signal: controller.signal };
}

/** Resolves to the job's card, or to nothing once it is no longer `wanted`. A fit may end before a cancel reaches it. */
export async function follow(job, progress, wanted = () => true) {
  while (isOpen(job)) {
    progress.report(job.stage, job.progress);
    await pause(POLL_MILLISECONDS);
    if (!wanted() && !progress.signal.aborted) return null;
    try {
      job = await (progress.signal.aborted ? remove : get)(`/v1/jobs/${job.id}`);
    } catch (error) {
      // The fit goes on without us, even through a restart of the server.
      if (error.status < 500 && error.status !== 429) throw error;
      job = { ...job, stage: "waiting for the server to answer" };
      progress.report(job.stage, job.progress);
      await pause(RETRY_MILLISECONDS);
    }
  }
  if (job.state === "succeeded") return job.result;
  const message = job.state === "cancelled" ? "The fit was cancelled." : job.error.detail;
  throw Object.assign(new Error(message), { code: job.error?.code ?? job.state });
}

export const recentJobs = async () => (await get("/v1/jobs")).jobs;

/** A bar for each open job. `ended` is called when one ends, however it does. */
export const runningJobs = (jobs, ended) => jobs.filter(isOpen).map((job) => watched(job, ended));

/** A bar that ends in the job's outcome. It leaves the page alone, since the user may be typing in it. */
function watched(job, ended) {
  const progress = progressBar(`Fitting ${job.model}`);
  const { element } = progress;
  function succeeded(card) {
    const outcome = card.live ? "is live" : "was fitted, but is not live";
    const show = button(
      "Show it",
      () => go(card.live ? modelLink(job.model) : modelLink(job.model, "versions")),
      ".link",
    );
    fill(element, hint(`Version ${card.version} of ${job.model} ${outcome}. `, show));
  }
  follow(job, progress, () => element.isConnected)
    .then(
      (card) => card && succeeded(card),
      (error) => fill(element, h("h2", job.model), problem(error)),
    )
    .then(() => element.isConnected && ended?.());
  return element;
}

/** A note for each recent first fit that failed. There is no model whose card could tell of it. */
export function failedFirstFits(jobs, models) {
  const latest = new Map(jobs.toReversed().map((job) => [job.model, job]));
  for (const { name } of models) latest.delete(name);
  const isNews = (job) =>
    Date.now() - new Date(job.created_at) < WEEK_MILLISECONDS && !localStorage.getItem(DISMISSED + job.id);
  return [...latest.values()].filter((job) => job.state === "failed" && isNews(job)).map(failedFit);
}

function failedFit({ id, model, created_at, error }) {
  function dismiss() {
    localStorage.setItem(DISMISSED + id, "yes");
    note.remove();
  }
  const note = h(
    "section.panel.stack",
    { "aria-label": `Failed fit of ${model}` },
    failureLine(`${model} was not made. Its fit failed`, created_at, error.detail),
    h("div.row", h("a.button", { href: "#/new" }, "Choose the file again"), button("Dismiss", dismiss)),
  );
  return note;
}
