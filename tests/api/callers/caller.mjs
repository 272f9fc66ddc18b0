// Sends the requests that test_other_clients.py lists, with the defaults of Node's fetch.
import { readFileSync, writeFileSync } from "node:fs";

const [authorization, chunked] = process.argv.slice(2);
for (const line of readFileSync("requests.tsv", "utf8").trim().split("\n")) {
  const [method, url, type, source, target] = line.split("\t");
  const bytes = readFileSync(source);
  const body = bytes.length === 0 ? null : chunked ? new Blob([bytes]).stream() : bytes;
  const answer = await fetch(url, { method, body, duplex: "half", headers: { authorization, "content-type": type } });
  writeFileSync(target, await answer.text());
  console.log(answer.status);
}
