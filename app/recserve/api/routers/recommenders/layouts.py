"""The recommender's answers as CSV."""

from typing import Any

from recserve.api.response.tabular import ROW, Columns, Layout, ranked
from recserve.schemas.live.recommender import RecommenderBatch
from recserve.service.live.snapshot import Snapshot

Answer = dict[str, Any]

# The column that each option adds to a list.
_ADDED = {"explain": "reason", "pin": "pinned", "promote": "promoted", "explore": "explored"}


def _lists(results: list[Answer], fields: list[str], attributes: list[str], *shared: str) -> Columns:
    """A line for each item, and a column for each attribute. One whose name is taken is renamed `item_NAME`."""
    columns = ranked([result["items"] for result in results], "item", "score", *fields)
    rows = columns.pop(ROW)
    if "reason" in columns:
        columns["reason"] = [reason and reason["text"] for reason in columns["reason"]]
    of_list = {name: [results[row].get(name) for row in rows] for name in (*shared, "source", "recommendation_id")}
    columns = {name: of_list[name] for name in shared} | columns | of_list
    values = [entry.get("attributes", {}) for result in results for entry in result["items"]]
    for attribute in attributes:
        name = attribute
        while name in columns or (name != attribute and name in attributes):
            name = f"item_{name}"
        columns[name] = [each.get(attribute) for each in values]
    return columns


def _whole_lists(results: list[Answer], *shared: str) -> Columns:
    """Here a column that no item has is left out."""
    entries = [entry for result in results for entry in result["items"]]
    fields = [name for name in ("rating", "because", *_ADDED.values()) if any(name in entry for entry in entries)]
    attributes = list(dict.fromkeys(name for entry in entries for name in entry.get("attributes", ())))
    variant = ["variant"] if any("variant" in result for result in results) else []
    return _lists(results, fields, attributes, *shared, *variant)


def one_list(answer: Answer) -> Columns:
    return _whole_lists([answer])


def page(answer: Answer) -> Columns:
    """`list` counts the rows of the page from 1."""
    return _whole_lists([row | {"list": number} for number, row in enumerate(answer["rows"], 1)], "list")


def many_lists(snapshot: Snapshot, requests: list[RecommenderBatch]) -> Layout:
    """The header of a stream is written first, so `*` gives a column for every attribute of the catalogue.

    `requests` has one for each variant of the placement.
    """
    names = [name for request in requests for name in request.attributes or ()]
    shared = ("user", "variant") if any(request.variant for request in requests) else ("user",)
    readable = [name for name in snapshot.catalogue.names if name not in snapshot.withheld]
    attributes = readable if "*" in names else list(dict.fromkeys(names))
    added = [column for option, column in _ADDED.items() if any(getattr(request, option) for request in requests)]
    return lambda answer: _lists(answer["results"], ["rating", "because", *added], attributes, *shared)


def items(answer: Answer) -> Columns:
    names = dict.fromkeys(["item", *(name for row in answer["items"] for name in row)])
    return {name: [row.get(name) for row in answer["items"]] for name in names}
