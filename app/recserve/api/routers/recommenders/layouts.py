"""The recommender's answers as CSV."""

from typing import Any

from recserve.api.response.tabular import ROW, Columns, Layout, ranked
from recserve.schemas.recommender import RecommenderBatch
from recserve.service.live.snapshot import Snapshot

Answer = dict[str, Any]


def _lists(results: list[Answer], attributes: list[str], *shared: str) -> Columns:
    """A line for each item, and a column for each attribute. One whose name is taken is renamed `item_NAME`."""
    columns = ranked([result["items"] for result in results], "item", "score", "rating", "because")
    rows = columns.pop(ROW)
    of_list = {name: [results[row][name] for row in rows] for name in (*shared, "source", "recommendation_id")}
    columns = {name: of_list[name] for name in shared} | columns | of_list
    values = [entry.get("attributes", {}) for result in results for entry in result["items"]]
    for attribute in attributes:
        name = attribute
        while name in columns or (name != attribute and name in attributes):
            name = f"item_{name}"
        columns[name] = [each.get(attribute) for each in values]
    return columns


def one_list(answer: Answer) -> Columns:
    """Here a column that no item has is left out."""
    entries = answer["items"]
    attributes = list(dict.fromkeys(name for entry in entries for name in entry.get("attributes", ())))
    columns = _lists([answer], attributes, *answer.keys() & {"variant"})
    for name in ("rating", "because"):
        if not any(name in entry for entry in entries):
            del columns[name]
    return columns


def many_lists(snapshot: Snapshot, requests: list[RecommenderBatch]) -> Layout:
    """The header of a stream is written first, so `*` gives a column for every attribute of the catalogue.

    `requests` has one for each variant of the placement.
    """
    names = [name for request in requests for name in request.attributes or ()]
    shared = ("user", "variant") if any(request.variant for request in requests) else ("user",)
    readable = [name for name in snapshot.catalogue.names if name not in snapshot.withheld]
    attributes = readable if "*" in names else list(dict.fromkeys(names))
    return lambda answer: _lists(answer["results"], attributes, *shared)


def items(answer: Answer) -> Columns:
    names = dict.fromkeys(["item", *(name for row in answer["items"] for name in row)])
    return {name: [row.get(name) for row in answer["items"]] for name in names}
