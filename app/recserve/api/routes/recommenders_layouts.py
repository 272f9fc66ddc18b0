"""The recommender's answers as CSV."""

from typing import Any

from starlette.responses import Response

from recserve.api.media import CSV
from recserve.api.tabular import ROW, Columns, csv_file, ranked
from recserve.schemas.recommender_data import RecommenderArm, RecommenderPlacement

Answer = dict[str, Any]


def _lists(results: list[Answer], *shared: str) -> Columns:
    """A line for each item. Attributes are one cell of JSON, so that every batch of a stream has the same columns."""
    columns = ranked([result["items"] for result in results], "item", "score", "rating", "attributes", "because")
    rows = columns.pop(ROW)
    of_list = {name: [results[row][name] for row in rows] for name in (*shared, "source", "recommendation_id")}
    return {name: of_list[name] for name in shared} | columns | of_list


def one_list(answer: Answer) -> Columns:
    """Here each attribute has a column, and a column that no item fills is left out."""
    columns, entries = _lists([answer]), answer["items"]
    del columns["attributes"]
    for name in ("rating", "because"):
        if not any(name in entry for entry in entries):
            del columns[name]
    for name in dict.fromkeys(name for entry in entries for name in entry.get("attributes", ())):
        columns[f"item_{name}" if name in columns else name] = [entry["attributes"].get(name) for entry in entries]
    return columns


def many_lists(answer: Answer) -> Columns:
    return _lists(answer["results"], "user")


def items(answer: Answer) -> Columns:
    names = dict.fromkeys(["item", *(name for row in answer["items"] for name in row)])
    return {name: [row.get(name) for row in answer["items"]] for name in names}


def report(placements: list[Answer]) -> Response:
    columns: Columns = {}
    for name in RecommenderPlacement.model_fields:
        if name in ("personal", "holdout"):
            columns |= {f"{name}_{of}": [row[name][of] for row in placements] for of in RecommenderArm.model_fields}
        else:
            columns[name] = [row[name] for row in placements]
    return Response(csv_file(columns), media_type=CSV)
