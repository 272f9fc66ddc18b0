"""Write a store in today's format, and what it answers, to formats/NAME. Run: python -m tests.store.record NAME"""

import json
import lzma
import sys
import tempfile
from pathlib import Path

from tests import datasets, examples
from tests.servers import Server, command, ok

FORMATS = Path(__file__).with_name("formats")
PAIRS = datasets.table("lfm", 400)
SHOP = "/v1/recommenders/shop"
TEXTS = datasets.table("tfidf", 40).assign(label=["a", "b"] * 20, size=range(40))

# Between them they fill every optional part of every model.
FITS = {
    "knn/table": (datasets.table("knn", 60), {}, "predict"),
    "knn/texts": (TEXTS, {"text_columns": ["text"]}, "predict"),
    "knn/numbers": (datasets.table("kmeans", 60).fillna(0), {"target_column": "x1"}, "predict"),
    "knn/graph": (datasets.table("kmeans", 1000).fillna(0), {"index": "approximate", "task": "search"}, "neighbors"),
    "kmeans/points": (datasets.table("kmeans", 60), {"k": 3}, "cluster"),
    "kmeans/topics": (TEXTS, {"text_columns": ["text"], "k": 2}, "cluster"),
    "tfidf/posts": (TEXTS, {}, "keywords"),
    "lfm/bayes": (PAIRS, {"factors": 2}, "predict"),
    "lfm/sgd": (PAIRS, {"solver": "sgd", "factors": 2}, "predict"),
    "lfm/als": (PAIRS, {"solver": "als", "factors": 2}, "predict"),
}


def rows(table):
    return json.loads(table.to_json(orient="records"))


def fill(http):
    """Store models of every kind, and return the queries to ask of them."""
    queries = []
    for path, (table, fields, route) in FITS.items():
        ok(http.put(f"/v1/{path}", json={"data": rows(table)} | fields))
        queries.append(("POST", f"/v1/{path}/{route}", {}, {"data": rows(table.head(3))}))
    for operation in examples.operations(http):
        path = operation["path"].replace("{name}", examples.examples(operation, "path").get("name", ""))
        if "{name}" in operation["path"] and operation["tags"] != ["Models"] and operation["method"] != "DELETE":
            ok(examples.send(http, operation))
            if (
                operation["method"] != "PUT"
                and not path.endswith(("/fit", "/report", "/merge"))
                and "add_" not in operation["operationId"]
            ):
                queries.append(
                    (operation["method"], path, examples.examples(operation, "query"), examples.body(operation))
                )
    ok(http.put("/v1/recommenders/cinema", json={"data": rows(PAIRS), "refit": "manual"}))
    ok(http.put(SHOP, json={"refit": "manual"}))
    ok(http.delete(f"{SHOP}/users", params={"user": "eve"}))
    return [
        *queries,
        ("GET", "/v1/recommenders/cinema/recommend", {"user": "3", "explain": True}, None),
        ("GET", "/v1/lfm/bayes/recommend", {"history": "1"}, None),
        ("GET", "/v1/models/shop/versions", {}, None),
        ("GET", "/v1/models", {}, None),
    ]


def ask(http, method, path, query, body):
    ok(answer := http.request(method, path, params=query, json=body))
    # Each list gets a new id.
    return answer.json(object_hook=lambda entry: {key: entry[key] for key in entry if key != "recommendation_id"})


if __name__ == "__main__":
    target = FORMATS / sys.argv[1]
    with tempfile.TemporaryDirectory() as scratch:
        with Server(Path(scratch) / "models") as server:
            queries = fill(server.http)
            server.restart()
            assert command("backup", Path(scratch) / "store.tar", "--models", server.models).returncode == 0
            answers = [{"request": query, "answer": ask(server.http, *query)} for query in queries]
        target.mkdir(parents=True)
        (target / "store.tar.xz").write_bytes(lzma.compress((Path(scratch) / "store.tar").read_bytes()))
        (target / "answers.jsonl").write_text("".join(json.dumps(each) + "\n" for each in answers))
