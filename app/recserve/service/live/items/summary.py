"""What the catalogue's attributes hold, for a page that names items and offers filters."""

from typing import Any

import numpy as np

from recserve.data.roles.names import names_a_key
from recserve.recommender.rules.index import LIST, Index, commonest, elements
from recserve.recommender.state.catalogue import Catalogue, Status
from recserve.schemas.live.summaries import AttributeKind, RecommenderAttributeQuery

# Past this, as with titles and URLs, counting is slow and no value is worth offering.
_MOST_DISTINCT = 20_000
_SAMPLED_ITEMS = 2000
_MOST_DETAILS = 4
_LONGEST_DETAIL = 60


def attributes(catalogue: Catalogue, request: RecommenderAttributeQuery) -> dict[str, Any]:
    return {
        "attributes": [_attribute(catalogue, name, request.values) for name in catalogue.names],
        "title": catalogue.schema.title if catalogue.schema.title in catalogue.names else None,
        "details": _details(catalogue),
        "listed": catalogue.available_count,
        "hidden": int(np.count_nonzero(catalogue.status == Status.HIDDEN.value)),
    }


def _attribute(catalogue: Catalogue, name: str, most: int) -> dict[str, Any]:
    role, index = catalogue.schema.roles.get(name), catalogue.indexes.get(name) or Index()
    kind = "vector" if role == "vector" else _kind(name, index)
    codes = index.used_codes(catalogue.available)
    counts = index.counts(catalogue.available) if kind != "vector" and len(codes) <= _MOST_DISTINCT else None
    numbers = index.values.numbers.values[codes, int(index.reading.decimal_comma)]
    numbers = numbers[np.isfinite(numbers) & (kind == "number")]
    return {
        "name": name,
        "role": role,
        "kind": kind,
        "distinct": None if counts is None else len(counts),
        "values": list(commonest(counts or {}, most)),
        "low": float(numbers.min()) if len(numbers) else None,
        "high": float(numbers.max()) if len(numbers) else None,
    }


def _kind(name: str, index: Index) -> AttributeKind:
    if index.reading.kind == LIST:
        return "list"
    if len(index) and index.reading.only_flags:
        return "flag"
    return "number" if index.reading.only_numbers and not names_a_key(name) else "text"


def _details(catalogue: Catalogue) -> list[str]:
    """Ranked by how many different pairs each makes with the title, in a sample. Content wins a tie."""
    listed, schema = np.flatnonzero(catalogue.available), catalogue.schema
    rows = [catalogue.attributes[item] for item in listed[:: len(listed) // _SAMPLED_ITEMS + 1].tolist()]
    titles = [str(row.get(schema.title)) if schema.title else "" for row in rows]
    pairs = {}
    for name in schema.named("content") + schema.named("filter", "group"):
        texts = [", ".join(elements(row.get(name))) for row in rows]
        given = [text for text in texts if text]
        if given and np.mean([len(text) > _LONGEST_DETAIL or "://" in text for text in given]) < 0.5:
            pairs[name] = len(set(zip(titles, texts, strict=True)))
    return sorted(pairs, key=lambda name: -pairs[name])[:_MOST_DETAILS]
