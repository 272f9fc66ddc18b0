// One placement: its options and its experiment, beside a preview.

import { get, modelPath } from "../api.js";
import { codeOf } from "../asking.js";
import { fill, h } from "../dom.js";
import { when } from "../format.js";
import { loadCatalogue } from "../items/catalogue.js";
import { someUsers } from "../items/users.js";
import { go, modelLink } from "../navigation.js";
import { action, ask, form, hint, panel } from "../widgets.js";
import { optionsField } from "./options.js";
import { previewPanel } from "./preview.js";
import { deletePlacement, readPlacement, same, savePlacement } from "./saved.js";
import { checkVariants, variantsField } from "./variants.js";

const EXPERIMENT_HELP =
  "Users are divided between the variants, and the report compares each with the first. A variant's filter and " +
  "“Never show” apply as well as those above. Its other options replace them.";

const contentOf = (saved) => saved && { options: saved.options, variants: saved.variants };

/** Resolves to whether to go on, once the user knows what saving over `current` ends or undoes. */
function confirmSaving(opened, current, draft) {
  const overwrites = current && current.revision !== opened?.revision;
  const ends = current?.started && !same(contentOf(current), draft);
  if (!overwrites && !ends) return true;
  const [verb, next] = draft.variants.length ? ["restart", " The new one counts from zero."] : ["end", ""];
  return ask(
    ends ? `Save, and ${verb} the experiment?` : "Replace the other changes?",
    ends ? `Save and ${verb}` : "Replace",
    [
      overwrites && h("p", "This placement was saved elsewhere after you opened it. Saving replaces those changes."),
      ends &&
        h(
          "p",
          `Saving ends the experiment that began on ${when(current.started)}.${next} The report keeps its result.`,
        ),
    ],
  );
}

export async function placementEditor(card, name) {
  let [saved, catalogue, { versions }, [user]] = await Promise.all([
    readPlacement(card, name),
    loadCatalogue(card),
    get(`${modelPath(card.name)}/versions`),
    someUsers(card),
  ]);
  const opened = contentOf(saved) ?? { options: {}, variants: [] };
  const options = optionsField(card, catalogue, opened.options);
  const variants = variantsField(card, catalogue, versions, opened.variants);
  const preview = previewPanel(card, catalogue, name, user);
  const [running, state] = [h("p"), h("p.hint", { role: "status" })];
  const deletion = h("div.row", action("Delete", deleteIt, ".danger"));
  const read = () => ({ options: options.read(), variants: variants.read() });
  // The draft that `saved` stands for. The server may spell the same options otherwise.
  let stored = saved && read();
  let previewed;

  function update() {
    const draft = read();
    const isSaved = same(draft, stored);
    const restarts = saved?.started ? " Saving ends the running experiment." : "";
    fill(state, isSaved ? "Saved." : `Not saved yet.${restarts}`);
    const result = h("a", { href: modelLink(card.name, "report", encodeURIComponent(name)) }, "See its result");
    fill(running, saved?.started && [h("span.tag.good", "Running"), ` since ${when(saved.started)}. `, result]);
    deletion.hidden = !saved;
    if (editor.querySelector(":invalid") || same(previewed, [draft, isSaved])) return;
    previewed = [draft, isSaved];
    preview.show(draft, isSaved);
  }

  async function save() {
    const draft = read();
    const lack = editor.querySelector(".missing:not(:empty)");
    if (lack) throw new Error(`${lack.textContent} Complete it or remove it.`);
    checkVariants(draft.variants);
    if (same(draft, stored) || !(await confirmSaving(saved, await readPlacement(card, name), draft))) return;
    saved = await savePlacement(card, name, draft);
    stored = draft;
    update();
  }

  async function deleteIt() {
    const lost = `Its options${saved.started ? ", its running experiment" : ""} and any earlier results are deleted.`;
    const words = h("p", `${lost} Pages that name it get plain lists. This cannot be undone.`);
    if (!(await ask(`Delete “${name}”?`, "Delete", words, ".danger"))) return;
    await deletePlacement(card, name);
    go(modelLink(card.name, "placements"));
  }

  const editor = form(
    save,
    panel("Options", options.element),
    panel("Experiment", running, hint(EXPERIMENT_HELP), variants.element),
    h("div.panel.row.spread.saving", h("div.row", h("button.primary", "Save"), state), deletion),
  );
  for (const type of ["input", "change"]) editor.addEventListener(type, update);
  // The browser cannot point at a mistake in a part that is folded.
  editor.addEventListener("invalid", ({ target }) => target.closest("details")?.setAttribute("open", ""), true);
  update();
  return [
    h("div.row", h("a", { href: modelLink(card.name, "placements") }, "All placements"), "›", h("h2", name)),
    h("div.placement", editor, preview.element),
    hint("Your page asks for this list by the placement's name."),
    codeOf(card, { path: "recommend" }, { user: user ?? "ann", placement: name }),
  ];
}
