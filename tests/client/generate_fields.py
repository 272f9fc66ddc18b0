"""Write client/fields.py from the request schemas: `python -m tests.client.generate_fields`.

A type checker cannot take keyword arguments from a pydantic model, so each request that the client names as
`fields.NAME` becomes a TypedDict of that name, with the same bases.
"""

import re
import subprocess
import sys
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

import recserve
from recserve.schemas import base, kmeans, knn, lfm, tfidf
from recserve.schemas.live import audiences, placements, recommender, recommender_data, search, summaries

TARGET = Path(recserve.__file__).parent / "client/fields.py"
HEADER = '''"""The keyword arguments of each call, for editors and type checkers. The server checks the values.

Do not edit: `python -m tests.client.generate_fields` writes this file from the request schemas.
"""

from collections.abc import Iterable, Mapping
from typing import Any, Literal, Required, TypedDict

from recserve.client.arguments import Id
'''

# Fields that the client's methods declare themselves, as `field` or `Class.field`.
OWN_PARAMETERS = {
    "RecommenderAudienceQuery.item",
    *("data", "labels", "items", "users", "query", "queries", "side", "idempotency_key"),
    *("LfmRecommend.user", "RecommenderPerson.user", "RecommenderSimilar.item", "RecommenderWhy.item"),
}
# Fields that take more than their annotation says, through a validator or the client's own paging.
WIDER = {
    "limit": "int | None",
    "effort": "float | None",
    "history": "Iterable[Id | Mapping[str, Any]] | None",
    # Their key `from` cannot be a field of a class.
    "pin": "Iterable[Mapping[str, Any]] | None",
    "promote": "Iterable[Mapping[str, Any]] | None",
    "RecommenderPaging.cursor": "int | str",
    "RecommenderImportQuery.cursor": "int | str | None",
    "KnnEvaluate.k": "int | Iterable[int] | None",
    "KnnEvaluate.metric": f"{knn.Metric} | Iterable[{knn.Metric}] | None".replace("typing.", ""),
}
DECLARED = {}


def as_source(hint):
    """The annotation as source. The client turns any iterable into a list, and a number or UUID into an id."""
    origin, arguments = get_origin(hint), get_args(hint)
    if origin is Annotated:
        return "Id" if get_args(base.Id)[1] in arguments[1:] else as_source(arguments[0])
    if origin in (Union, UnionType):
        return " | ".join(map(as_source, arguments))
    if origin is Literal:
        return f"Literal{list(arguments)}"
    if origin in (list, dict):
        return f"{'Iterable' if origin is list else 'Mapping'}[{', '.join(map(as_source, arguments))}]"
    if hint is Any or hint is NoneType:
        return "Any" if hint is Any else "None"
    if issubclass(hint, base.Request):
        declare(hint)
    return hint.__name__


def declare(schema):
    if schema.__name__ in DECLARED:
        return
    bases = [each for each in schema.__bases__ if each is not base.Request]
    lines = [f"class {schema.__name__}({', '.join(map(as_source, bases)) or 'TypedDict'}, total=False):"]
    for name, hint in schema.__annotations__.items():
        keys = name, f"{schema.__name__}.{name}"
        if OWN_PARAMETERS.isdisjoint(keys):
            text = next((WIDER[key] for key in keys if key in WIDER), None) or as_source(hint)
            lines.append(f"    {name}: " + (f"Required[{text}]" if schema.model_fields[name].is_required() else text))
    DECLARED[schema.__name__] = "\n".join(lines if lines[1:] else [*lines, "    pass"])


def source():
    modules = audiences, base, knn, kmeans, tfidf, lfm, recommender, recommender_data, placements, search, summaries
    calls = "".join(path.read_text() for path in TARGET.parent.glob("*.py"))
    used = set(re.findall(r"\bfields\.([A-Z]\w+)", calls))
    for name, schema in (entry for module in modules for entry in vars(module).items()):
        if name in used:
            declare(schema)
    text = "\n\n".join([HEADER, *DECLARED.values()])
    return subprocess.check_output(
        [sys.executable, "-m", "ruff", "format", "--stdin-filename", TARGET], input=text, text=True
    )


if __name__ == "__main__":
    TARGET.write_text(source())
