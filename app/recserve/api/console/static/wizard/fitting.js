// Sending a file to be fitted.

import { call, familyPath } from "../api.js";
import { AS_JOB } from "../jobs.js";

/** Resolves to the fit's job. For a `model` that `isNew`, the server refuses a name that is in use. */
export function startFit(model, fields, { signal, report }) {
  // The server stores the same events under the same key once, so a second try does not double them.
  const once = model.family === "recommender" && { idempotency_key: "console" };
  return call(
    { method: "PUT", path: familyPath(model), fields: { ...fields, ...once } },
    {
      headers: { ...AS_JOB, ...(model.isNew && { "If-None-Match": "*" }) },
      signal,
      onUpload: (done) => report(`${done < 1 ? "sending" : "reading"} ${fields.data.name}`, done),
    },
  );
}
