"""How each answer is shown to a person. A view takes the answer as JSON values, and prints it."""

import shutil
import textwrap
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from recserve.cli.output import Row, format_value, note, safe, say, write_table

Answer = dict[str, Any]
View = Callable[[Any], object]

_REASONS_SHOWN = 3
_LABEL_WIDTH = 12


def table(rows: Iterable[Row]) -> None:
    if not write_table(rows):
        note("There are none.")


def listed(key: str) -> View:
    return lambda answer: table(answer[key])


def _wrapped(text: str, label: str = "") -> None:
    start = label.ljust(_LABEL_WIDTH - 1) + " " if label else ""
    width = max(shutil.get_terminal_size().columns, 40)
    print(textwrap.fill(safe(text), width, initial_indent=start, subsequent_indent=" " * len(start)))


def record(answer: Answer) -> None:
    for name, value in answer.items():
        if name != "version" and (text := format_value(value)):
            _wrapped(text, name)


def notes(texts: list[str] | None) -> None:
    for text in texts or ():
        note(f"note: {text}")


def _section(label: str, values: Answer) -> None:
    """The plain values together, and then each list or object on lines of its own."""
    nested = {name: value for name, value in values.items() if isinstance(value, list | dict)}
    lines = [format_value({name: value for name, value in values.items() if name not in nested})]
    lines += [f"{name}: {format_value(value)}" for name, value in nested.items() if value]
    for at, line in enumerate(filter(None, lines)):
        _wrapped(line, " " if at else label)


def card(answer: Answer) -> None:
    say(f"{answer['name']}: {answer['family']}, version {answer['version']}{'' if answer['live'] else ', not live'}")
    _wrapped(answer["summary"])
    print()
    data = dict(answer["data"])
    remarks, columns = data.pop("notes", ()), data.pop("columns", None)
    fitted = f"{answer['created_at']}, in {answer['fit_seconds']:.2f} s" if answer["version"] else None
    record({"fitted": fitted, "data": data, "columns": columns})
    for name in ("params", "metrics", "state", "schema"):
        _section(name, answer.get(name) or {})
    for text in remarks:
        _wrapped(text, "note")
    for failure in answer.get("failures") or ():
        _wrapped(f"{failure['task']}, at {failure['at']}: {failure['detail']}", "failed")


def cards(answer: list[Answer]) -> None:
    table({name: each[name] for name in ("name", "family", "version", "created_at", "summary")} for each in answer)


def versions(answer: list[Answer]) -> None:
    table({name: each[name] for name in ("version", "live", "created_at", "summary")} for each in answer)


def jobs(answer: list[Answer]) -> None:
    def state(job: Answer) -> str:
        if job["state"] == "running":
            return f"{job['progress']:.0%} {job['stage']}"
        return f"failed: {job['error']['detail']}" if job["state"] == "failed" else job["state"]

    table({"id": job["id"], "model": job["model"], "state": state(job)} for job in answer)


def inspection(answer: Answer) -> None:
    note(f"{answer['rows']:,} rows")
    table(
        {"column": column["name"], "type": column["type"], "role": column.get("role")}
        | {"first cells": [row.get(column["name"]) for row in answer["sample"]]}
        for column in answer["columns"]
    )


def _row_names(answer: Answer, count: int) -> list[Row]:
    return [{"id": id} for id in answer["ids"]] if answer.get("ids") else [{"row": row} for row in range(count)]


def aligned(**keys: str) -> View:
    """For parallel lists, such as `aligned(prediction="predictions")`. Those that the answer lacks are left out."""

    def view(answer: Answer) -> None:
        columns = {name: answer[key] for name, key in keys.items() if answer.get(key) is not None}
        rows = [dict(zip(columns, cells, strict=True)) for cells in zip(*columns.values(), strict=True)]
        names = _row_names(answer, len(rows))
        table(rows if "item" in columns else (name | row for name, row in zip(names, rows, strict=True)))

    return view


def _reason(reason: Answer) -> str:
    item = next(iter((reason.get("attributes") or {}).values()), None) or reason.get("item")
    return f"{format_value(item)} ({reason['signal']})" if item else reason["signal"]


def _ranked(entries: list[Answer], shared: Row) -> Iterator[Row]:
    for rank, entry in enumerate(entries, 1):
        row: Row = shared | {"rank": rank} | {name: value for name, value in entry.items() if name != "because"}
        row |= {"reason": entry["reason"]["text"]} if entry.get("reason") else {}
        attributes = row.pop("attributes", None) or {}
        row |= {f"item_{name}" if name in row else name: value for name, value in attributes.items()}
        yield row | {"because": list(map(_reason, entry.get("because", ())[:_REASONS_SHOWN])) or None}


def ranking(answer: Answer) -> None:
    table(_ranked(answer["items"] if "items" in answer else answer["results"], {}))


def recommendations(answer: Answer) -> None:
    ranking(answer)
    if answer["source"] == "popular":
        note("These are popular items, not personal ones.")


def page(answer: Answer) -> None:
    table(row for number, each in enumerate(answer["rows"], 1) for row in _ranked(each["items"], {"list": number}))


def user_rankings(results: Iterable[Answer]) -> None:
    table(row for each in results for row in _ranked(each["items"], {"user": each["user"], "source": each["source"]}))


def rankings(answer: Answer, lists: list[list[Answer]]) -> None:
    """A ranking for each row of the input."""
    names = _row_names(answer, len(lists))
    table(row for name, entries in zip(names, lists, strict=True) for row in _ranked(entries, name))


def predictions(answer: Answer) -> None:
    by_class = zip(answer.get("classes") or (), zip(*answer.get("probabilities") or (), strict=True), strict=True)
    shares = {f"p({format_value(label)})": column for label, column in by_class}
    own = {"prediction": "predictions", "confidence": "confidences", "low": "low", "high": "high"}
    aligned(**own, **{name: name for name in shares})(answer | shares)


def neighbors(answer: Answer) -> None:
    keys = {"neighbor": "neighbors", "distance": "distances", "label": "labels"}
    columns = {name: answer[key] for name, key in keys.items() if answer.get(key)}
    rows = map(zip, *columns.values())
    rankings(answer, [[dict(zip(columns, cells, strict=True)) for cells in row] for row in rows])


def evaluation(answer: Answer) -> None:
    table(
        {name: value for name, value in result.items() if name != "per_class"}
        | {f"recall({format_value(each['label'])})": each["recall"] for each in result.get("per_class") or ()}
        for result in answer["results"]
    )


def centroids(answer: Answer) -> None:
    table(
        {"cluster": cluster, "size": size, "typical": description["typical"][:3], "label": description["label"]}
        for cluster, (size, description) in enumerate(zip(answer["sizes"], answer["descriptions"], strict=True))
    )


def matrix(answer: Answer) -> None:
    rows = zip(answer["users"], answer["ratings"], strict=True)
    table({"": user} | dict(zip(answer["items"], ratings, strict=True)) for user, ratings in rows)


def why(answer: Answer) -> None:
    if answer.get("excluded"):
        say(f"Left out: {answer['excluded']}.")
    else:
        say(f"Rank {answer['rank']}, with a score of {format_value(answer['score'])}.")
        if answer.get("moved_by"):
            say(f"Moved by {answer['moved_by']}; its rank by score is {answer['rank_by_score']}.")
        names = ("contribution", "signal", "item", "attributes")
        write_table({name: reason.get(name) for name in names} for reason in answer["because"])


def done(message: str) -> View:
    """A line such as "Deleted {deleted:,}.", filled from the answer."""
    return lambda answer: say(message.format_map(answer))
