"""From a table to events, and from events back to rows that read as the same events."""

import hashlib
import random
import re
import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import orjson
import polars as pl

from recserve.data.cells.numerals import Notation, parse_numbers
from recserve.data.cells.values import spell
from recserve.data.messages import counted, listed, quoted
from recserve.data.roles.columns import is_given
from recserve.data.roles.event_names import against
from recserve.data.roles.interactions import ROLES, check_guests, id_notes, interaction_columns
from recserve.data.roles.names import may_lack_items, simplified, writes_guests_as_zero
from recserve.data.roles.orders import continue_orders, encode_items, encode_users
from recserve.data.table.base import Table
from recserve.data.table.digests import digest, sampled_rows, table_digest
from recserve.data.table.nested import NestedTable, item_rows
from recserve.data.vocabulary import Vocabulary
from recserve.errors import Invalid
from recserve.recommender.state.events import FIELDS, RECORD, TEXTS, Kind, blank_records, copy_records
from recserve.schemas.live.recommender_data import (
    RecommenderEvent,
    RecommenderEventTable,
    RecommenderImport,
    RecommenderPut,
    RecommenderSettings,
)
from recserve.schemas.tables import MAX_ID_LENGTH
from recserve.service.live.events.conventions import ExportConventions, TableConventions, read_as_earlier
from recserve.store.events.blocks import Block
from recserve.store.events.imports import Fingerprint

# Up to here, looking every cell up costs less than finding the distinct ones first.
_FEW_ROWS = 5000
# The years 1 to 9999, which ISO 8601 can write; and what fits the 32-bit numbers that scoring uses.
_TIMES, _AMOUNTS = (-62_135_596_800, 253_402_300_799), (-1e38, 1e38)
# The fields of release 0.1.0, whose imports must keep their ids.
_HASHED_BYTES = 72
_RANDOM = random.Random()
# The fields that only a recommender reads. Those in `ROLES` are found as for any table of interactions.
_OWN_ROLES = [field for field, kind in FIELDS.items() if kind is not Kind.ASSIGNED and field not in ROLES]
_OTHER_NAMES = {"value": ("sales_value", "revenue")}


@dataclass(frozen=True)
class Upload:
    """One request's events. Their positions count from 0."""

    block: Block
    import_id: int
    """Odd if the request has an idempotency key."""
    columns: dict[str, str]
    notes: list[str]
    fingerprint: Fingerprint | None
    """None for JSON with one event, or with a few whose fields are named for their roles, which leaves no guess."""
    named_roles: frozenset[str]
    """Those whose column the request names."""
    keep_earlier: bool
    shown: TableConventions | None
    """How it wrote dates and numbers. None for a single event in JSON."""

    def receipt(self, accepted: int, revision: int, notes: Sequence[str]) -> RecommenderImport:
        return RecommenderImport(
            accepted=accepted,
            duplicates=len(self.block) - accepted,
            import_id=spell_import(self.import_id),
            revision=revision,
            columns=self.columns,
            notes=[*self.notes, *notes],
        )


def read_events(
    table: Table,
    request: RecommenderEventTable,
    settings: RecommenderSettings,
    conventions: ExportConventions | None = None,
) -> Upload:
    table = item_rows(table, request)
    columns = interaction_columns(table, request, needs_user=False)
    columns |= _own_columns(table, request, columns.values())
    records = blank_records(table.rows)
    texts: dict[str, list[str]] = {name: [] for name in TEXTS}
    texts["user"], records["user"], has_guests = _users(table, request, columns)
    if "value" in columns:
        records["value"] = _values(table, request, columns, conventions)
    for role, column in columns.items():
        if role in ("user", "value"):
            continue
        if role in texts:
            texts[role], records[role] = (_items if role == "item" else _optional_texts)(table, column)
            if max(map(len, texts[role]), default=0) > MAX_ID_LENGTH:
                table.refuse_long_ids(column)
        elif FIELDS[role] is Kind.NUMBER:
            amounts = read_as_earlier(table, column, table.numbers, conventions)
            records[role] = _within(table, column, amounts, _AMOUNTS, "is too large")
        else:
            seconds = read_as_earlier(table, column, table.times, conventions)
            seconds = _within(table, column, seconds, _TIMES, "is not between the years 1 and 9999")
            records[role] = _to_microseconds(seconds) / 1e6
    if table.rows > 1:
        _continue_orders(table, columns, records)
        if isinstance(table, NestedTable) and table.source_rows is not None and texts["event_id"]:
            _number_event_ids(table.source_rows, records["event_id"], texts["event_id"])
    rows: range | np.ndarray = range(table.rows)
    if may_lack_items(table.columns) and records["item"].min() < 0:
        rows = np.flatnonzero(records["item"] >= 0)
        records = copy_records(records, rows)
        for role in TEXTS:
            texts[role], records[role] = _used(texts[role], records[role])
    records["position"] = np.arange(len(records))
    if not table.typed:
        for role in filter(columns.get, ("user", "item")):
            table.notes += id_notes(columns[role], Vocabulary.of(dict.fromkeys(texts[role])))
    if has_guests and (guests := int(np.count_nonzero(records["user"] < 0))):
        table.note(f"{counted(guests, 'row')} with no user: counted as guests', for baskets and popularity")
    if settings.event_weights is None and (negative := sorted(filter(against, set(texts["event"])))):
        table.note(f"these events count against their item: {listed(negative)}")
    if settings.event_weights is not None and (unknown := set(texts["event"]) - settings.event_weights.keys()):
        at, name = next(pair for pair in enumerate(Block(records, texts).column("event")) if pair[1] in unknown)
        check_event_names([str(name)], settings, table.where(int(rows[at])).capitalize())
    if unused := [column for column in table.columns if column not in columns.values() and column != "import_id"]:
        table.note(f"left out, having no role: {listed(unused)}")
    block = Block(records, texts)
    records["import_id"] = number = _import_number(block, request.idempotency_key)
    lacking = np.isnan(records["received_at"]) if "received_at" in columns else slice(None)
    records["received_at"][lacking] = round(time.time(), 6)
    named = frozenset(role for role in ROLES if is_given(request, role))
    is_plain = not named and set(table.columns) <= {role for role, column in columns.items() if role == column}
    is_single = table.typed and table.rows == 1
    is_live = is_single or (table.typed and table.rows <= _FEW_ROWS and is_plain)
    fingerprint = None if is_live else _fingerprint(table, block, columns)
    shown = None if is_single else TableConventions.of(table, columns)
    return Upload(block, number, columns, list(table.notes), fingerprint, named, request.keep_earlier, shown)


def _fingerprint(table: Table, block: Block, columns: dict[str, str]) -> Fingerprint:
    sample = Block(block.records[sampled_rows(len(block))], block.texts)
    roles = {
        role: digest(sample.column(role) if role in TEXTS else sample.records[role].tolist())
        for role in columns.keys() & {*ROLES, "event_id"}
    }
    return Fingerprint(table_digest(table), roles)


def read_put(
    table: Table | None,
    request: RecommenderPut,
    earlier: RecommenderSettings | None,
    conventions: ExportConventions | None = None,
) -> tuple[RecommenderPut, Upload | None]:
    """The request without its rows, and their events."""
    upload = None if table is None else read_events(table, request, request.over(earlier), conventions)
    return request.model_copy(update={"data": None}), upload


def _import_number(block: Block, key: str | None) -> int:
    """Random and even; or with a key, odd and the same each time that these events are sent with it."""
    if key is None:
        return _RANDOM.getrandbits(62) * 2
    hashed = hashlib.sha256(orjson.dumps([key, block.texts]))
    hashed.update(block.records.view(np.uint8).reshape(len(block), RECORD.itemsize)[:, :_HASHED_BYTES].tobytes())
    return int.from_bytes(hashed.digest()[:8]) >> 1 | 1


def check_event_names(names: Collection[str], settings: RecommenderSettings, where: str) -> None:
    weights = settings.event_weights
    if weights is not None and (unknown := sorted(set(names) - weights.keys())):
        raise Invalid(
            f"{where} has the event {quoted(unknown[0])}, and `event_weights` has only {listed(weights) or 'none'}. "
            "Correct it, or PUT the recommender with a weight for it; 0 gives it no say.",
            "unknown_event",
        )


def _own_columns(table: Table, request: RecommenderEventTable, taken: Collection[str]) -> dict[str, str]:
    found = {role: table.find(name) for role, name in _own_names(table.columns).items()}
    if found.get("value") in taken:
        del found["value"]
    for role, name in ("event_id", request.event_id_column), ("value", request.value_column):
        if f"{role}_column" in request.model_fields_set:
            found[role] = None if name is None else table.require(name, f"{role}_column")
    # An export of events that are concerts or matches may well have `event_id` for its item.
    return {role: column for role, column in found.items() if column and column != request.item_column}


@lru_cache(maxsize=64)
def _own_names(columns: tuple[str, ...]) -> dict[str, str]:
    """For each role, the first of its names that a column has."""
    spellings = set(map(simplified, columns))
    names = {role: (role, *_OTHER_NAMES.get(role, ())) for role in _OWN_ROLES}
    return {role: name for role in names for name in reversed(names[role]) if simplified(name) in spellings}


def _users(table: Table, request: RecommenderEventTable, columns: dict[str, str]) -> tuple[list[str], np.ndarray, bool]:
    """The users, each row's place among them or -1, and whether any row has none."""
    column = columns.get("user")
    if column and table.typed and table.rows <= _FEW_ROWS and _has_no_guests(table, column):
        return *_ids(table, column), False
    users, user = encode_users(table, column, is_given(request, "user"))
    if has_guests := bool(user.min() < 0):
        check_guests(table, request, columns, user)
    elif table.rows <= _FEW_ROWS:
        # As `_ids` lists them, on which the number of an import with a key depends.
        return users.take(user), np.arange(table.rows), False
    return users.take(range(len(users))), user, has_guests


def _has_no_guests(table: Table, column: str) -> bool:
    """A quick test for a typed table. If it fails, the table may still have no guests."""
    return all(cells := table.values(column)) and not ("0" in cells and writes_guests_as_zero(table.columns, column))


def _values(
    table: Table, request: RecommenderEventTable, columns: dict[str, str], conventions: ExportConventions | None
) -> np.ndarray | float:
    """Each row's money. A column that was not asked for and holds mostly other things is taken out of `columns`."""
    column, sharers = columns["value"], _rows_sharing_a_value(table, columns)
    try:
        values = _within(
            table, column, read_as_earlier(table, column, table.numbers, conventions), _AMOUNTS, "is too large"
        )
    except Invalid as error:
        if request.value_column:
            raise
        if _is_half_numbers(table.categories(column), 1 / sharers):
            raise Invalid(f"{error.detail} If the column is no money, set `value_column` to null.") from None
        table.note(f"no value was stored, since most cells of {quoted(column)} cannot be read as numbers")
        del columns["value"]
        return np.nan
    return values / sharers


def _rows_sharing_a_value(table: Table, columns: dict[str, str]) -> np.ndarray | int:
    """For each row: the items of a nested event share its total, unless each has a value of its own."""
    rows = table.source_rows if isinstance(table, NestedTable) else None
    if rows is None or columns["value"].startswith(columns["item"].rpartition(".")[0] + "."):
        return 1
    return np.bincount(rows)[rows]


def _is_half_numbers(cells: pl.Series, weights: np.ndarray | float) -> bool:
    """Whether at least half of the filled cells are numbers in digits, with either decimal mark."""
    with_point, with_comma = (parse_numbers(cells, Notation(decimal=mark)).is_not_null() for mark in ".,")
    is_number = ((with_point | with_comma) & cells.str.contains(r"\d")).fill_null(False)
    return bool(2 * np.sum(is_number.to_numpy() * weights) >= np.sum(cells.is_not_null().to_numpy() * weights))


def _continue_orders(table: Table, columns: dict[str, str], records: np.ndarray) -> None:
    times = records["timestamp"] if "timestamp" in columns else None
    if len(first_lines := continue_orders(table, columns, records["user"], times)):
        for role in ("basket", "event"):
            records[role] = records[role][first_lines]


def _number_event_ids(source_rows: np.ndarray, codes: np.ndarray, ids: list[str]) -> None:
    """The items of one event share its id, and are no duplicates: the second becomes `id#2`. Changes both in place."""
    place = np.arange(len(codes)) - source_rows.searchsorted(source_rows)
    shared = np.flatnonzero((place > 0) & (codes >= 0))
    names = [ids[code] if code >= 0 else None for code in codes.tolist()]
    for row, before in zip(shared.tolist(), place[shared].tolist(), strict=True):
        if names[row] == names[row - before]:
            codes[row] = len(ids)
            ids.append(f"{names[row]}#{before + 1}")


def _items(table: Table, column: str) -> tuple[list[str], np.ndarray]:
    if not may_lack_items(table.columns):
        return _ids(table, column)
    items, item = encode_items(table, column)
    return items.series().to_list(), item


def _used(texts: list[str], codes: np.ndarray) -> tuple[list[str], np.ndarray]:
    """Without the texts that no row has. A page view that was left out needs no weight, and must store no id."""
    used = np.unique(codes[codes >= 0])
    return [texts[code] for code in used.tolist()], np.where(codes < 0, -1, used.searchsorted(codes))


def _ids(table: Table, column: str) -> tuple[list[str], np.ndarray]:
    """Texts, and each row's place among them."""
    if table.rows <= _FEW_ROWS:
        return table.id_list(column), np.arange(table.rows)
    ids, codes = table.encode(column)
    return ids.series().to_list(), codes


def _optional_texts(table: Table, column: str) -> tuple[list[str], np.ndarray]:
    """The same, with -1 where a row has none."""
    if table.typed and _may_be_rounded(table, column):
        # This refuses numbers that were rounded, which would make different events duplicates.
        table.encode(column, may_be_empty=True)
    if table.rows <= _FEW_ROWS and not (cells := table.categories(column)).has_nulls():
        return cells.to_list(), np.arange(table.rows)
    labels, codes = table.labels(column)
    return [spell(label) or "" for label in labels], codes


def _may_be_rounded(table: Table, column: str) -> bool:
    return table.kind(column) == "number" if table.rows > _FEW_ROWS else float in map(type, table.values(column))


def _within(table: Table, column: str, values: np.ndarray, bounds: tuple[float, float], fault: str) -> np.ndarray:
    if len(values) == 1 and bounds[0] <= values.item() <= bounds[1]:
        return values
    outside = (values < bounds[0]) | (values > bounds[1])
    if outside.any():
        row = int(outside.argmax())
        cell = quoted(table.values(column, row + 1)[row])
        raise Invalid(f"Column {quoted(column)} has {cell} in {table.where(row)}, which {fault}. Correct it.")
    return values


def _to_microseconds(seconds: np.ndarray) -> np.ndarray:
    """Times are kept as finely as they are written out, so that an exported event is known when it comes back."""
    return np.rint(seconds * 1e6)


def spell_import(import_id: int) -> str:
    # The letter keeps spreadsheets and loose clients from reading it as a number.
    return f"i{import_id:016x}"


def import_number(import_id: str) -> int:
    """-1 for a text that is no import's id."""
    return int(import_id[1:], 16) if re.fullmatch("i[0-7][0-9a-f]{15}", import_id) else -1


def write_events(block: Block) -> list[dict[str, Any]]:
    """Rows with the fields of `RecommenderEvent`, in its order."""
    names = list(RecommenderEvent.model_fields)
    return [dict(zip(names, row, strict=True)) for row in zip(*(_cells(block, name) for name in names), strict=True)]


def _cells(block: Block, field: str) -> list[Any]:
    values = block.records[field]
    match FIELDS[field]:
        case Kind.TEXT:
            return block.column(field)
        case Kind.NUMBER:
            return pl.Series(values.copy(), nan_to_null=True).to_list()
        case Kind.TIME:
            moments = pl.Series(_to_microseconds(values), nan_to_null=True).cast(pl.Int64).cast(pl.Datetime("us"))
            return moments.dt.to_string("%Y-%m-%dT%H:%M:%S%.fZ").to_list()
        case Kind.ASSIGNED:
            # Of these, only the import's id is exported.
            return list(map(spell_import, values.tolist()))
