// A model's page: its summary, and a tab for each thing to do with it.

import { get, modelPath } from "./api.js";
import { FAMILIES, facts, overview, summaryParts, verdict } from "./card.js";
import { h, later } from "./dom.js";
import { explorer } from "./explore/explorer.js";
import { segmentsTab } from "./explore/segments.js";
import { troubles } from "./health.js";
import { importsTab } from "./items/imports.js";
import { itemsTab } from "./items/tab.js";
import { recentJobs, runningJobs } from "./jobs.js";
import { go, modelLink } from "./navigation.js";
import { placementsTab } from "./placements/tab.js";
import { playground } from "./playground.js";
import { reportTab } from "./report/tab.js";
import { versionsTab } from "./versions.js";
import { hint, prose } from "./widgets.js";

const TABS = { Card: overview, Playground: playground, Versions: versionsTab };
const RECOMMENDER_TABS = {
  Explore: explorer,
  Items: itemsTab,
  Imports: importsTab,
  Segments: segmentsTab,
  Placements: placementsTab,
  Report: reportTab,
  ...TABS,
};

export async function modelPage(name, wanted, detail) {
  const [card, jobs] = await Promise.all([get(modelPath(name)), recentJobs()]);
  const tabs = card.family === "recommender" ? RECOMMENDER_TABS : TABS;
  const titles = Object.keys(tabs);
  const current = titles.find((title) => title.toLowerCase() === wanted) ?? titles[0];
  // A recommender's summary would push its tabs off a phone's screen, so its card has the rest.
  const summary = current === "Card" && tabs === TABS ? prose(card.summary) : summaryParts(card)[0];
  // Cancelling its first fit deletes a recommender.
  const leaveIfDeleted = () => get(modelPath(name)).catch((error) => error.status === 404 && go("#/"));
  const link = (title) =>
    h("a", { href: modelLink(name, title.toLowerCase()), "aria-current": title === current && "page" }, title);
  return [
    h(
      "div.stack.tight",
      h("div.row", h("h1", card.name), verdict(card), hint(`${FAMILIES[card.family] ?? card.family} · ${facts(card)}`)),
      h("p.summary", summary),
      troubles(card),
    ),
    runningJobs(
      jobs.filter((job) => job.model === name),
      leaveIfDeleted,
    ),
    h("nav.tabs", { "aria-label": "Model" }, titles.map(link)),
    later(() => tabs[current](card, detail)),
  ];
}
