// Shows the page that the address names.

import { h, load, problem } from "./dom.js";
import { homePage } from "./home.js";
import { keysPage } from "./keys/page.js";
import { modelPage } from "./model.js";
import { refresh } from "./navigation.js";
import { button } from "./widgets.js";
import { wizardPage } from "./wizard/page.js";

const main = document.querySelector("main");

async function page() {
  try {
    const [section, name, ...rest] = location.hash.split("/").slice(1).map(decodeURIComponent);
    if (section === "models" && name) return await modelPage(name, ...rest);
    if (section === "keys") return await keysPage();
    return await (section === "new" ? wizardPage(name) : homePage());
  } catch (error) {
    const ways = h("div.row", button("Try again", refresh), h("a", { href: "#/" }, "All models"));
    return [h("h1", "This page cannot be shown"), problem(error), ways];
  }
}

async function show(event) {
  await load(main, page);
  const heading = main.querySelector("h1");
  if (!heading) return;
  document.title = `${heading.textContent} · recserve`;
  if (!event) return;
  // What had the focus is gone, so the keyboard goes on from the chosen tab, or from the top.
  heading.tabIndex = -1;
  ([...main.querySelectorAll("[aria-current]")].at(-1) ?? heading).focus({ preventScroll: true });
  scrollTo(0, 0);
}

addEventListener("hashchange", show);
// A file that misses its target would replace the page.
for (const type of ["dragover", "drop"]) {
  addEventListener(type, (event) => {
    if (event.dataTransfer.types.includes("Files") && event.target.type !== "file") event.preventDefault();
  });
}
show();
