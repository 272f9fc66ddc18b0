// Controls for an experiment's variants.

import { h } from "../dom.js";
import { layOut } from "../fields.js";
import { when } from "../format.js";
import { input, keeping, oneOf, rows } from "./controls.js";
import { optionsField, optionsInWords } from "./options.js";

const MOST_VARIANTS = 10;
// As on the server, three shares of 33% add up.
const SHARE_TOLERANCE = 0.015;

const inPercent = (share) => +(share * 100).toFixed(6);

function variant(card, catalogue, versions, [name, saved]) {
  const naming = input("name", "Name", { value: name, required: true, maxlength: 64 }, String);
  const share = input(
    "share",
    "Share of users (%)",
    {
      type: "number",
      min: 0,
      max: 100,
      step: "any",
      placeholder: "Even",
      value: saved.share != null && inPercent(saved.share),
    },
    (typed) => typed / 100,
  );
  const choices = versions.map(({ version, created_at }) => [version, `Version ${version}, ${when(created_at)}`]);
  const version = oneOf("version", "Model", [[undefined, "Whichever is live"], ...choices], saved.version);
  const options = optionsField(card, catalogue, saved, true);
  const [current, summary] = [keeping(saved, [share, version, options]), h("summary")];
  function read() {
    const value = current();
    summary.textContent = ["Its own options", optionsInWords(value)].filter(Boolean).join(": ");
    return [naming.control.value, value];
  }
  return {
    element: [layOut([naming, share, version]), h("details", summary, options.element)],
    read,
  };
}

/** `read` gives [name, options] pairs. */
export function variantsField(card, catalogue, versions, saved) {
  const list = rows({
    noun: "Variant",
    values: saved,
    most: MOST_VARIANTS,
    make: (pair) => variant(card, catalogue, versions, pair),
    fresh() {
      const taken = list.read().map(([name]) => name);
      const free = [..."ABCDEFGHIJK"].filter((name) => !taken.includes(name));
      return free.slice(0, taken.length ? 1 : 2).map((name) => [name, {}]);
    },
  });
  return list;
}

/** Throws what is wrong, in the words and the percentages of the screen. */
export function checkVariants(variants) {
  if (variants.length === 1) throw new Error("An experiment needs two variants. Add another, or remove this one.");
  if (new Set(variants.map(([name]) => name)).size < variants.length)
    throw new Error("Two variants have the same name.");
  const shares = variants.map(([, { share }]) => share);
  const total = shares.reduce((sum, share) => sum + (share ?? 0), 0);
  if (shares.includes(undefined)) {
    if (total >= 1) throw new Error("The shares leave no users for the variants that have none.");
  } else if (shares.length && Math.abs(total - 1) > SHARE_TOLERANCE)
    throw new Error(`The shares add up to ${inPercent(total)}%, and must add up to 100%.`);
}
