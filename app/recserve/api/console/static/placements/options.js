// Controls for the options of a placement or of a variant, and the same options in a few words.

import { fill, h } from "../dom.js";
import { layOut } from "../fields.js";
import { counted, percent } from "../format.js";
import { filterField } from "../items/filters.js";
import { itemField, itemsField } from "../items/picker.js";
import { hint } from "../widgets.js";
import { count, input, keeping, oneOf, rows, section } from "./controls.js";

const LEVELS = {
  seen: {
    label: "Items the user has had",
    choices: [
      ["exclude", "Leave out"],
      ["include", "Allow"],
      ["only", "Only these, to buy again"],
    ],
  },
  diversity: {
    label: "Variety",
    help: "Lowers items that resemble those above them.",
    choices: [
      [0, "Off"],
      [0.25, "A little"],
      [0.5, "Some"],
      [0.8, "A lot"],
    ],
  },
  explore: {
    label: "Exploration",
    help: "Gives new items a trial.",
    choices: [
      [0, "Off"],
      [0.05, "One place in twenty"],
      [0.1, "One place in ten"],
      [0.2, "One place in five"],
    ],
  },
  rotate: {
    label: "Rotation",
    help: "Varies the list from day to day.",
    choices: [
      [0, "Off"],
      [0.1, "About 1 in 10 changes"],
      [0.3, "About 3 in 10 change"],
      [0.5, "About half change"],
      [1, "Most change"],
    ],
  },
};
const WITHOUT_CONTROL = {
  only: (items) => `a fixed choice of ${counted(items.length, "item")}`,
  attributes: (names) => `the attributes to return (${names.join(", ").replace("*", "all")})`,
  explain: (on) => `reasons turned ${on ? "on" : "off"}`,
  days: (days) => `popularity over ${counted(days, "day")}`,
};
const INHERITED = "As the placement";

function level(name, saved, isVariant) {
  const { label, help, choices } = LEVELS[name];
  if (isVariant) return oneOf(name, label, [[undefined, INHERITED], ...choices], saved[name], { other: percent });
  return oneOf(name, label, choices, saved[name] ?? choices[0][0], { help, other: percent });
}

/** The first and last day of a pin or a campaign, and whether it is shown today. */
function dates(saved) {
  const day = (name, label) => {
    const exact = saved[name]?.length > 10 && `Saved as ${saved[name].replace("T", " ")}.`;
    return input(name, label, { type: "date", max: "9999-12-31", value: saved[name]?.slice(0, 10) }, String, exact);
  };
  const [from, until, state] = [day("from", "First day (UTC)"), day("until", "Last day (UTC)"), hint()];
  function update() {
    const [first, last, today] = [from.control.value, until.control.value, new Date().toISOString().slice(0, 10)];
    until.control.min = first;
    const words = first > today ? "It has not started" : last && last < today && "It has ended";
    fill(state, words ? `${words}, so the preview does not have it.` : null);
  }
  for (const { control } of [from, until]) control.addEventListener("input", update);
  update();
  return { fields: [from, until], state };
}

function pin(card, saved) {
  const item = itemField(card, "item", "Item", { value: saved.item });
  const { fields, state } = dates(saved);
  const others = [count("position", "Position", saved.position, { required: true }), ...fields];
  const element = h("div.stack", item.element, layOut(others), state);
  return { element, read: keeping(saved, [item, ...others]), missing: (value) => value.item == null && "an item" };
}

/** A rule about the items that pass a filter. */
function filtered(catalogue, saved, fields, state) {
  const filter = filterField(catalogue, saved.filter);
  return {
    element: [h("div.fields", filter.element), layOut(fields), state],
    read: keeping(saved, [filter, ...fields]),
    missing: (value) => !value.filter && "a condition that says which items it is for",
  };
}

function campaign(catalogue, saved) {
  const { fields, state } = dates(saved);
  return filtered(catalogue, saved, [count("slots", "Places", saved.slots, { required: true }), ...fields], state);
}

function boost(catalogue, saved) {
  const factors = [0.25, 0.5, 1.5, 2, 3, 5].map((factor) => [factor, factorInWords(factor)]);
  return filtered(catalogue, saved, [oneOf("factor", "Effect", factors, saved.factor, { other: factorInWords })]);
}

const factorInWords = (factor) => `${factor < 1 ? "Lower" : "Raise"} × ${factor}`;

function cap(names, saved) {
  const fields = [
    oneOf(
      "name",
      "Attribute",
      names.map((name) => [name, name]),
      saved.name,
    ),
    count("most", "Most items of each", saved.most, { required: true }),
  ];
  return { element: layOut(fields), read: keeping(saved, fields) };
}

/** Rows as the field `name`, which is left out while there are none. */
function listField(name, settings, shape = (values) => values) {
  const list = rows(settings);
  function read() {
    const values = list.read();
    return values.length ? { [name]: shape(values) } : {};
  }
  return { element: list.element, read };
}

/** Gives {element, read}. Options that were not changed, or that have no control, are read as they were saved. */
export function optionsField(card, catalogue, saved, isVariant = false) {
  const names = catalogue.attributes.filter(({ kind }) => kind !== "vector").map(({ name }) => name);
  const cappable = catalogue.attributes.find(({ role, kind }) => role !== "title" && kind !== "number")?.name;
  const basics = [
    count("n", "Items in the list", saved.n, { placeholder: isVariant ? INHERITED : 10, "data-field": "n" }),
    ...Object.keys(LEVELS).map((name) => level(name, saved, isVariant)),
  ];
  const filter = filterField(catalogue, saved.filter);
  const exclude = itemsField(card, "exclude", "Never show", { value: saved.exclude });
  const pins = listField("pin", {
    noun: "Pin",
    values: saved.pin,
    most: 100,
    make: (value) => pin(card, value),
    fresh: (before) => [{ position: before + 1 }],
  });
  const campaigns = listField("promote", {
    noun: "Campaign",
    values: saved.promote,
    most: 10,
    make: (value) => campaign(catalogue, value),
    fresh: () => [{ slots: 2 }],
  });
  const boosts = listField("boost", {
    noun: "Boost",
    values: saved.boost,
    most: 100,
    make: (value) => boost(catalogue, value),
    fresh: () => [{ factor: 2 }],
  });
  const caps = listField(
    "max_per",
    {
      noun: "Cap",
      values: Object.entries(saved.max_per ?? {}).map(([name, most]) => ({ name, most })),
      most: 10,
      make: (value) => cap(names, value),
      fresh: () => [{ name: cappable ?? names[0], most: 2 }],
    },
    // Of two caps on one attribute, the lower holds.
    (values) => Object.fromEntries(values.toSorted((a, b) => b.most - a.most).map(({ name, most }) => [name, most])),
  );
  const kept = Object.entries(WITHOUT_CONTROL).flatMap(([name, words]) => (name in saved ? [words(saved[name])] : []));
  const element = h(
    "div.stack.options",
    layOut(basics),
    section(
      "Filter",
      "Only items that meet every condition are shown.",
      h("div.fields", filter.element),
      exclude.element,
    ),
    section("Pins", "An item stands at a position, unless the user may not be shown it.", pins.element),
    names.length
      ? [
          section("Campaigns", "Places are kept for the best items of a kind, between two dates.", campaigns.element),
          section("Boosts", "Items of a kind rank higher or lower, with no promise of a place.", boosts.element),
          section("Caps", "No brand or category takes over the list.", caps.element),
        ]
      : hint("Campaigns, boosts and caps need an item catalogue."),
    kept.length > 0 && hint(`Also saved, and kept as it is: ${kept.join("; ")}.`),
  );
  return { element, read: keeping(saved, [...basics, filter, exclude, pins, campaigns, boosts, caps]) };
}

export function optionsInWords(options) {
  const several = (list, noun) => list?.length > 0 && counted(list.length, noun);
  return [
    options.n && counted(options.n, "item"),
    Object.keys(options.filter ?? {}).length > 0 && "filtered",
    options.exclude?.length > 0 && `${options.exclude.length} never shown`,
    several(options.pin, "pin"),
    several(options.promote, "campaign"),
    several(options.boost, "boost"),
    several(Object.keys(options.max_per ?? {}), "cap"),
    { include: "with items had before", only: "to buy again" }[options.seen],
    ...["diversity", "explore", "rotate"].map((name) => options[name] > 0 && LEVELS[name].label.toLowerCase()),
  ]
    .filter(Boolean)
    .join(" · ");
}
