// The server's sentences name the fields of a request, in backticks. On screen they name the page's controls instead.
//
// A control says which field it sets in `data-field`. A column's role is such a control too, as an <option>.

// What the server quotes is the user's own text, which stays as it is.
const QUOTED = /(?<!\w)'(?:[^'\\]|\\.)*'(?!\w)|"(?:[^"\\]|\\.)*"/g;
const PLACEHOLDER = /\0(\d+)\0/g;
const FIELD = /`(\w+)(?:[:.[][^`]*)?`/g;
const ROUTE = /\b(GET|PUT|POST|DELETE) \//;
const BETWEEN_SENTENCES = /(?<=[.?]) (?=[A-Z`])/;
const BEFORE_CLAUSE = /(?=; |, (?:or|so|which|whose) )/;
const JOINER = /^(; |, (?:or|so) |, )/;
const ADVICE =
  /^(set|name|send|give|use|ask|leave|add|raise|lower|choose|fit|to|if|else|which|whose)\b|^`\w+` (names|takes|scores)\b/i;

const controlOf = (field) => document.querySelector(`[data-field="${field}"]`);
const isRole = (control) => control instanceof HTMLOptionElement;
const fieldsIn = (text) => [...text.matchAll(FIELD)].map((match) => match[1]);
const labelOf = (control) => (isRole(control) ? control : (control.labels?.[0] ?? control)).textContent;
const capitalised = (text) => text.replace(/^./, (first) => first.toUpperCase());

/** Gives the `text` to show, and the first control that it names as {label, reveal}, if there is one. */
export function inScreenWords(message) {
  const quotes = [];
  const masked = message.replace(QUOTED, (quote) => `\0${quotes.push(quote) - 1}\0`);
  const kept = masked.split(BETWEEN_SENTENCES).map(withoutUselessAdvice).filter(Boolean).join(" ");
  const control = fieldsIn(kept).map(controlOf).find(Boolean);
  return {
    text: renamed(kept).replace(PLACEHOLDER, (_, at) => quotes[at] ?? ""),
    control: control && {
      label: isRole(control) ? "the columns" : `“${labelOf(control)}”`,
      reveal: () => reveal(control),
    },
  };
}

/** Drops the clauses that advise setting a field for which the page has no control. The cause, which comes first, stays. */
function withoutUselessAdvice(sentence, place) {
  const clauses = sentence.replace(/\.$/, "").split(BEFORE_CLAUSE);
  const isUseless = (clause) =>
    ROUTE.test(clause) || (ADVICE.test(clause.replace(JOINER, "")) && !fieldsIn(clause).every(controlOf));
  const kept = clauses.filter((clause, at) => (place === 0 && at === 0) || !isUseless(clause));
  if (!kept.length) return "";
  const joined = kept[0] === clauses[0] ? kept.join("") : capitalised(kept.join("").replace(JOINER, ""));
  return joined + (sentence.endsWith(".") ? "." : "");
}

function renamed(text) {
  const named = (field) => (controlOf(field) ? `“${labelOf(controlOf(field))}”` : field.replaceAll("_", " "));
  const choiceOf = (field, value) => controlOf(field)?.querySelector(`[data-value="${value}"]`)?.textContent;
  return text
    .replace(/`: Input (?=should)/g, "` ")
    .replace(/`(\w+)` is required/g, (all, field) => (controlOf(field) ? `Fill in ${named(field)}` : all))
    .replace(
      /(s)et `(\w+_column)` to null/gi,
      (_, s, field) => `${s === "S" ? "G" : "g"}ive no column the role ${named(field)}`,
    )
    .replace(/ in (`\w+_columns?`)/g, " as $1")
    .replace(/(`\w+`) to (?:true or false|\0\d+\0 or \0\d+\0)/g, "$1")
    .replace(/`(\w+)` to (true|false|\\n)/g, (all, field, value) => {
      const choice = choiceOf(field, CSS.escape(value));
      return choice ? `${named(field)} to “${choice}”` : all;
    })
    .replace(FIELD, (all, field) => (controlOf(field) ? named(field) : all.slice(1, -1).replaceAll("_", " ")));
}

function reveal(control) {
  const chosen = isRole(control) && document.querySelector(`[data-field="${control.dataset.field}"]:checked`);
  const target = isRole(control) ? (chosen || control).closest("select") : control;
  target.closest("details")?.setAttribute("open", "");
  target.focus();
}
