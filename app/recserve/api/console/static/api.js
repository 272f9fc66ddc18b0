// Calls of the public API. A request is {method, path, fields}; a File among the fields makes it a form.

import { askForKey, key } from "./key.js";

/** Where the console is served, which a proxy may have put under a prefix. */
export const SERVER = new URL(".", location.href).href.slice(0, -1);

export const modelPath = (name) => `/v1/models/${encodeURIComponent(name)}`;
export const familyPath = ({ family, name }) =>
  `/v1/${family === "recommender" ? "recommenders" : family}/${encodeURIComponent(name)}`;

export const get = (path, fields) => call({ method: "GET", path, fields });
export const post = (path, fields, options) => call({ method: "POST", path, fields }, options);
export const remove = (path, fields) => call({ method: "DELETE", path, fields });

export async function call(request, options) {
  const text = await (await send(request, options)).response.text();
  return text ? JSON.parse(text) : null;
}

/** The address, with either `json`, or a `file` and the other `form` fields, or neither. Snippets print the same. */
export function encode({ method, path, fields = {} }) {
  const url = SERVER + path;
  const { data, ...others } = fields;
  const texts = Object.entries(others).map(([name, value]) => [name, asText(value)]);
  if (data instanceof File) return { url, file: data, form: texts };
  if (method === "POST" || method === "PUT") return { url, json: JSON.stringify(fields) };
  // In a query string, a list is a repeated name.
  const pairs = Object.entries(others).flatMap(([name, value]) => [value].flat().map((each) => [name, asText(each)]));
  return { url: pairs.length ? `${url}?${new URLSearchParams(pairs)}` : url };
}

const asText = (value) => (typeof value === "string" || value instanceof File ? value : JSON.stringify(value));

/** Resolves to {status, response: Blob}, or throws the server's `detail` with its `status` and `code`.
 * Options: headers, signal, onUpload. */
export async function send(request, options = {}) {
  for (;;) {
    const sentKey = key();
    const answer = await transfer(request, options);
    if (answer.status < 400) return answer;
    const { status } = answer;
    const { detail, code } = await problemOf(answer);
    // Every page needs these lists. Any other 403 is about one thing that a scoped key may not do.
    const needsKey = status === 401 || (status === 403 && sentKey && ["/v1/models", "/v1/jobs"].includes(request.path));
    if (!needsKey) throw Object.assign(new Error(detail), { status, code });
    if (key() === sentKey && !(await askForKey(status)))
      throw Object.assign(new Error("This server needs a key. Try again to enter one."), { status, code });
  }
}

async function problemOf(answer) {
  if (answer.response.type === "application/problem+json") return JSON.parse(await answer.response.text());
  return { detail: `The server, or a proxy before it, answered ${answer.status} ${answer.statusText}.` };
}

// fetch() cannot tell how much of an upload is done.
function transfer(request, { headers = {}, signal, onUpload }) {
  return new Promise((resolve, reject) => {
    signal?.throwIfAborted();
    const { url, json, file, form } = encode(request);
    const exchange = new XMLHttpRequest();
    exchange.open(request.method, url);
    exchange.responseType = "blob";
    for (const [name, value] of Object.entries(headers)) exchange.setRequestHeader(name, value);
    if (key()) exchange.setRequestHeader("Authorization", `Bearer ${asBytes(key())}`);
    if (json) exchange.setRequestHeader("Content-Type", "application/json");
    const advice = file ? " If the file has changed since you chose it, choose it again." : "";
    exchange.onload = () => resolve(exchange);
    exchange.onerror = () => reject(new Error(`The server did not answer. Is it running?${advice}`));
    exchange.onabort = () => reject(signal?.reason ?? new Error("The request was interrupted."));
    exchange.upload.onprogress = (event) => onUpload?.(event.loaded / event.total);
    // Once the body has left, the server will act on it, and only its answer says what there is to undo.
    const abort = () => exchange.abort();
    if (file) signal?.addEventListener("abort", abort);
    exchange.upload.onload = () => signal?.removeEventListener("abort", abort);
    exchange.send(file ? formOf(file, form) : json);
  });
}

const asBytes = (text) => String.fromCharCode(...new TextEncoder().encode(text));

function formOf(file, fields) {
  const form = new FormData();
  for (const [name, text] of fields) form.append(name, text);
  form.append("data", file);
  return form;
}
