// The first page: a place to drop a file, the fits that are running, and the models.

import { get } from "./api.js";
import { FAMILIES, facts, verdict } from "./card.js";
import { h, load } from "./dom.js";
import { troubles } from "./health.js";
import { failedFirstFits, recentJobs, runningJobs } from "./jobs.js";
import { modelLink } from "./navigation.js";
import { button, hint, panel, prose } from "./widgets.js";
import { fileZone, startWith } from "./wizard/page.js";
import { sampleFiles } from "./wizard/sample.js";
import { TASKS } from "./wizard/tasks.js";

export async function homePage() {
  const [{ models }, jobs] = await Promise.all([get("/v1/models"), recentJobs()]);
  const tiles = h("div.tiles", models.map(tile));
  const redraw = () => load(tiles, async () => (await get("/v1/models")).models.map(tile));
  const fits = [runningJobs(jobs, redraw), failedFirstFits(jobs, models)];
  return models.length ? [h("h1", "Models"), fileZone(startWith), fits, tiles] : emptyPage(fits);
}

function emptyPage(jobs) {
  return [
    h(
      "div.welcome.stack",
      h("h1", "From a file to a model"),
      hint("There are no models yet. Start with any export: orders, ratings, customers or texts."),
    ),
    fileZone(startWith),
    h(
      "p.centred",
      "No file at hand? ",
      button("Try a made-up film club", () => startWith(...sampleFiles()), ".link"),
    ),
    jobs,
    h(
      "div.tiles.four",
      Object.values(TASKS).map((task) => panel(task.title, h("p", task.does), hint(task.needs))),
    ),
  ];
}

function tile(card) {
  return h(
    "article.panel.stack.tile",
    h("div.row.spread", h("h2", h("a", { href: modelLink(card.name) }, card.name)), verdict(card)),
    hint(`${FAMILIES[card.family] ?? card.family} · ${facts(card)}`),
    troubles(card),
    h("p.clamped", prose(card.summary)),
  );
}
