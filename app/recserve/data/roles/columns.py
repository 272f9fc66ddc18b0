"""Which column plays which role."""

from collections.abc import Collection
from contextlib import suppress

import numpy as np

from recserve.data.cells.kinds import SAMPLE_ROWS
from recserve.data.messages import listed, quoted
from recserve.data.roles.names import ROLES, candidates, names_a_key, names_an_id, usual_roles
from recserve.data.roles.titles import names_a_title
from recserve.data.table.base import Table
from recserve.data.vocabulary import Vocabulary
from recserve.errors import Invalid
from recserve.schemas.base import TableRequest

_FIELDS = {role: f"{role}_column" for role in ROLES}
_NAMING_FIELDS = frozenset([*_FIELDS.values(), "feature_columns"])
_NAME_WORDS, _PROSE_WORDS, _SENTENCE_WORDS = 1.5, 3, 8


def is_given(request: TableRequest, role: str) -> bool:
    """Whether the request names the role's column, or says with null that there is none."""
    return _FIELDS[role] in request.model_fields_set


def find_role(table: Table, request: TableRequest, role: str) -> str | None:
    """The column that the request names for a role, or else the one with the likeliest usual name."""
    field = _FIELDS[role]
    if field in request.model_fields_set:
        name = getattr(request, field)
        return None if name is None else table.require(name, field)
    usual = candidates(table.columns).get(role) if table.named else None
    if not usual:
        return None
    taken = given_columns(table, request, role)
    if len(usual) == 1 and not taken:
        return next(iter(usual))
    tiers = {column: tier for column, tier in usual.items() if column not in taken}
    best_tier = min(tiers.values(), default=0)
    best = [column for column, tier in tiers.items() if tier == best_tier]
    if len(best) > 1:
        raise Invalid(f"Any of the columns {listed(best)} could be the {role}. Name one in `{field}`.")
    return best[0] if best else None


def note_unused_fields(table: Table, request: TableRequest, used: Collection[str]) -> None:
    """Says which columns the request names for a role other than those `used`, which may hold "feature" and "text"."""
    fields = _FIELDS | {"feature": "feature_columns", "text": "text_columns"}
    for role, field in fields.items():
        if role not in used and (named := getattr(request, field)):
            columns = [table.require(name, field) for name in ([named] if isinstance(named, str) else named)]
            table.note(f"`{field}` names {listed(columns)}, but has no effect on this kind of model")


def given_columns(table: Table, request: TableRequest, role: str) -> set[str | None]:
    """The columns to which the request gives a use that rules out `role`."""
    if request.model_fields_set.isdisjoint(_NAMING_FIELDS):
        return set()
    names = [getattr(request, field) for field in _FIELDS.values()]
    if role == "id":
        # Rows of users or items are still identified by that column.
        names = [request.target_column]
    if role in ("target", "id"):
        names += request.feature_columns or []
    return {table.find(name) for name in names if name is not None}


def find_text_columns(table: Table, request: TableRequest) -> list[str]:
    """The columns that make up a document: those given, or else the titles and the likeliest others."""
    if request.text_columns:
        return list(dict.fromkeys(table.require(name, "text_columns") for name in request.text_columns))
    if "text_columns" in request.model_fields_set:
        raise Invalid(f"text_columns: documents need at least one of the columns {listed(table.columns)}.")
    if len(table.columns) == 1:
        return list(table.columns)
    id_column = find_role(table, request, "id")
    others = [column for column in table.columns if column != id_column]
    texts = [column for column in others if table.kind(column) == "text"]
    usual = [column for column in others if column in candidates(table.columns).get("text", ())]
    # `comments` may be a count of them.
    if usual := [column for column in usual if column in texts] or usual:
        chosen = usual + [column for column in texts if _holds_sentences(table, column)]
    else:
        chosen = [column for column in texts if is_prose(table, column)]
    chosen += [column for column in texts if holds_titles(table, column)]
    # A title may serve as the id too.
    if id_column and holds_titles(table, id_column) and is_prose(table, id_column, _NAME_WORDS):
        chosen.append(id_column)
    if chosen:
        return [column for column in table.columns if column in chosen]
    if len(texts := [column for column in texts if not names_a_key(column)] or texts) == 1:
        return texts
    raise Invalid(f"It is not clear which of {listed(table.columns)} hold the text. Name them in `text_columns`.")


def note_other_texts(table: Table, request: TableRequest, taken: Collection[str | None]) -> None:
    """Says which columns of text `find_text_columns` passed over, since a search will not find their words."""
    if not request.text_columns:
        others = [column for column in table.columns if column not in taken]
        if texts := [column for column in others if table.kind(column) == "text"]:
            table.note(f"left out the text in {listed(texts)}; `text_columns` names the columns to read")


def holds_titles(table: Table, column: str) -> bool:
    """Whether the column names its rows: `product_name` or `Title (en)`, or `product` with words and not codes."""
    if not table.named or table.kind(column) != "text":
        return False
    return names_a_title(column) or ("item" in usual_roles(column) and is_prose(table, column, _NAME_WORDS))


def _holds_sentences(table: Table, column: str) -> bool:
    """A list of tags may be as long, but describes the text and is no part of it."""
    is_list = any(isinstance(cell, list) for cell in table.values(column, SAMPLE_ROWS))
    return not is_list and is_prose(table, column, _SENTENCE_WORDS)


def is_prose(table: Table, column: str, least_words: float = _PROSE_WORDS) -> bool:
    """Whether cells have several words on average. Two characters of a script without spaces count as a word."""
    sample = table.categories(column).drop_nulls().head(SAMPLE_ROWS)
    words = sample.str.count_matches(r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]{1,2}|[^\s\p{Han}]+")
    return len(sample) > 0 and words.sum() >= least_words * len(sample)


def row_ids(table: Table, request: TableRequest) -> tuple[Vocabulary, str | None]:
    """The id of each row, and the column it came from. Without one, rows are numbered from "0"."""
    column = find_role(table, request, "id")
    if column is None:
        return _leading_ids(table, request) or (Vocabulary.numbered(table.rows), None)
    ids, codes = table.encode(column, may_be_empty=True)
    if len(ids) == table.rows:
        return ids, column
    row = int(np.argmax(codes != np.arange(table.rows)))
    if codes[row] < 0:
        fault = f"is empty in {table.where(row)}"
    else:
        fault = f"has the id {quoted(ids[codes[row]])} in both {table.where(codes[row])} and {table.where(row)}"
    raise Invalid(
        f"Column {quoted(column)} {fault}. Give each row an id of its own, or set `id_column` to null to number them."
    )


def _leading_ids(table: Table, request: TableRequest) -> tuple[Vocabulary, str] | None:
    """A first column such as `movieId` or `sku` is the id of a catalogue, if it tells all rows apart."""
    column = table.columns[0]
    if len(table.columns) == 1 or is_given(request, "id") or not names_an_id(column):
        return None
    if column not in given_columns(table, request, "id"):
        with suppress(Invalid):
            ids, _ = table.encode(column)
            return (ids, column) if len(ids) == table.rows else None
    return None
