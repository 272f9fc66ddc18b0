"""Nested JSON and Parquet as flat tables: a dotted column for each field of an object, a row for each in a list."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from recserve.data.cells.values import as_text
from recserve.data.formats.typed_files import simplify
from recserve.data.limits import check, check_expanded, check_shape
from recserve.data.messages import counted, listed, quoted
from recserve.data.roles.names import ROLES, candidates, simplified, usual_roles
from recserve.data.table.base import FrameTable, Table, by_simple_name
from recserve.data.table.json_rows import JsonTable
from recserve.errors import Invalid
from recserve.schemas.base import TableRequest
from recserve.settings import Limits

_NAMING_FIELDS = frozenset([*(f"{role}_column" for role in (*ROLES, "event_id")), "feature_columns", "text_columns"])
# Objects that share hardly any keys are data, not records. They stay whole, since their table would be mostly gaps.
_FREE_CELLS, _MOST_CELLS_PER_VALUE = 10**6, 100


def unnest(table: Table, request: TableRequest, limits: Limits) -> Table:
    """The table with its objects flattened, and with a row for each object of a list that the request names."""
    if not (table.typed and table.named and any(table._nested_columns())):
        return table
    nested = _flattened(table, _Budget(limits), 0)
    fields = (getattr(request, field) for field in sorted(_NAMING_FIELDS & request.model_fields_set))
    for name in chain.from_iterable([value] if isinstance(value, str) else value or () for value in fields):
        nested = nested.reaching(name)
    return nested


def item_rows(table: Table, request: TableRequest) -> Table:
    """For events: a row for each object of the list that holds the items, and none for an event about no item."""
    if not isinstance(table, NestedTable):
        return table
    if "item_column" in request.model_fields_set:
        column = table.find(request.item_column or "")
    else:
        best = _likeliest_items(table.columns)
        if table.object_lists and not (best and "." not in best[0] and usual_roles(best[0])["item"] <= 1):
            best = _likeliest_items((*table.columns, *table.list_fields()))
            best = [name for name in best if name not in map(table.outside_list, best)]
            if len(best) > 1:
                raise Invalid(f"Any of the columns {listed(best)} could be the item. Name one in `item_column`.")
        if len(best) == 1:
            table = table.reaching(best[0])
        column = best[0] if len(best) == 1 else None
    return table.without_empty_rows(column) if column and column not in table.source.columns else table


def _likeliest_items(columns: tuple[str, ...]) -> list[str]:
    tiers = candidates(columns).get("item", {})
    best = min(tiers.values(), default=0)
    return [column for column, tier in tiers.items() if tier == best]


class _Location(NamedTuple):
    """The table that holds a column, and its row for each row here (-1 for none). None if the rows are the same."""

    table: Table
    rows: np.ndarray | None = None

    def at(self, rows: np.ndarray) -> "_Location":
        return _Location(self.table, rows if self.rows is None else np.append(self.rows, -1)[rows])


@dataclass
class _Budget:
    """Bounds the work of flattening one table by the number of values that it was sent with."""

    limits: Limits
    columns: int = 0
    cells: int = _FREE_CELLS

    def spend(self, rows: int, columns: int, values: int) -> bool:
        cells = self.cells + _MOST_CELLS_PER_VALUE * values - rows * columns
        if cells < 0 or self.columns + columns > self.limits.max_columns:
            return False
        self.cells, self.columns = cells, self.columns + columns
        check_shape(self.limits, rows, self.columns)
        return True


class NestedTable(Table):
    """A view of the table that was sent and of the tables of its objects. No cell is copied until it is asked for.

    An object's own column is not among `columns`, but can still be found by its name.
    """

    def __init__(
        self,
        source: Table,
        locations: dict[str, _Location],
        columns: Iterable[str],
        budget: _Budget,
        rows: np.ndarray | None,
    ) -> None:
        count = source.rows if rows is None else len(rows)
        super().__init__(tuple(columns), count, True, source.notes, source._notation)
        self.source, self.source_rows = source, rows
        """The table as it was sent, and its row for each row here; None if they are the same."""
        self.object_lists: list[str] = []
        """The columns of lists of objects that can still be made rows."""
        self._locations, self._budget = locations, budget
        self._elements: dict[str, tuple[NestedTable, np.ndarray]] = {}

    def where(self, row: int) -> str:
        return self.source.where(row if self.source_rows is None else int(self.source_rows[row]))

    def find(self, name: str) -> str | None:
        return name if name in self._locations else self._by_simple_name.get(simplified(name))

    def values(self, column: str, count: int | None = None) -> list[Any]:
        table, rows = self._locations[column]
        if rows is None:
            return table.values(column, count)
        cells = table.values(column, None if count is None else int(rows[:count].max()) + 1)
        return [cells[row] if row >= 0 else None for row in rows[:count].tolist()]

    def present(self, column: str) -> list[bool] | None:
        table, rows = self._locations[column]
        if (present := table.present(column)) is None or rows is None:
            return present
        return np.array([*present, False])[rows].tolist()

    def id_list(self, column: str) -> list[str]:
        table, rows = self._locations[column]
        return table.id_list(column) if rows is None else super().id_list(column)

    def labels(self, column: str) -> tuple[list[Any], np.ndarray]:
        table, rows = self._locations[column]
        return table.labels(column) if rows is None else super().labels(column)

    def _cells(self, column: str) -> pl.Series:
        return self._gathered(column, self._locations[column].table._cells(column))

    def _keys(self, column: str) -> pl.Series:
        table = self._locations[column].table
        # Only a table of JSON values knows which of its texts were sent as objects.
        return self._gathered(column, table._keys(column)) if isinstance(table, JsonTable) else super()._keys(column)

    def _gathered(self, column: str, cells: pl.Series) -> pl.Series:
        if (rows := self._locations[column].rows) is None:
            return cells
        cells = cells.gather(pl.Series(rows).replace(-1, None))
        if cells.dtype == pl.String:
            check_expanded(self._budget.limits, int(cells.str.len_bytes().cast(pl.Int64).sum()))
        return cells

    @cached_property
    def _by_simple_name(self) -> dict[str, str | None]:
        return by_simple_name(self._locations)

    def list_fields(self) -> Iterator[str]:
        """The dotted names that reach into lists."""
        for column in self.object_lists:
            elements = self._elements_of(column)[0]
            yield from chain(elements.columns, elements.list_fields())

    def outside_list(self, name: str) -> str | None:
        """The column in which events about one item have what others have in a list: `a.sku` for `a.items.sku`."""
        *path, field = name.split(".")
        other = ".".join([*path[:-1], field])
        return other if path and other in self.columns and {"item", "weight"} & usual_roles(field).keys() else None

    def reaching(self, name: str) -> "NestedTable":
        """The table with a row for each object of the lists that a dotted name, such as `items.sku`, reaches into."""
        if self.find(name):
            return self
        for column in self.columns:
            if name.casefold().startswith(f"{column.casefold()}."):
                if column in self.object_lists:
                    return self._expanded(column).reaching(name)
                if self.source_rows is not None and (column, list) in self._locations[column].table._nested_columns():
                    raise Invalid(f"{quoted(name)} is in a second list. Name the fields of only one list of objects.")
        return self

    def without_empty_rows(self, column: str) -> "NestedTable":
        """The table without the rows in which this column is empty, unless all are."""
        rows = np.flatnonzero(self._keys(column).is_not_null().to_numpy())
        if len(rows) in (0, self.rows):
            return self
        self.note(f"left out {counted(self.rows - len(rows), 'row')} with no {quoted(column)}")
        return self._with_rows(rows, {}, self.columns)

    def _with_rows(self, rows: np.ndarray, added: dict[str, _Location], columns: Iterable[str]) -> "NestedTable":
        locations = _locations_at(self._locations, rows) | added
        source_rows = rows if self.source_rows is None else self.source_rows[rows]
        return NestedTable(self.source, locations, columns, self._budget, source_rows)

    def _elements_of(self, column: str) -> tuple["NestedTable", np.ndarray]:
        """The table of all the objects in a column's lists, and the length of each row's list."""
        if column not in self._elements:
            objects: list[Any] | pl.Series
            if isinstance(self._locations[column].table, JsonTable):
                cells = [cell or () for cell in self.values(column)]
                lengths, objects = np.fromiter(map(len, cells), np.int64, self.rows), list(chain.from_iterable(cells))
            else:
                lists = self._cells(column)
                lengths = lists.list.len().fill_null(0).cast(pl.Int64).to_numpy()
                objects = lists.filter(lengths > 0).explode()
            check(self._budget.limits, "max_rows", len(objects), "rows")
            ends = np.cumsum(lengths)

            def where(element: int) -> str:
                return self.where(int(ends.searchsorted(element, "right")))

            fields = _fields(self, column, objects, self._budget, where)
            nothing = Table((), len(objects), True, self.notes, self._notation)
            self._elements[column] = _flattened(fields or nothing, self._budget, column.count(".")), lengths
        return self._elements[column]

    def _expanded(self, column: str) -> "NestedTable":
        elements, lengths = self._elements_of(column)
        if not elements.columns:
            raise Invalid(f"The lists in column {quoted(column)} are empty, or their objects share almost no keys.")
        outside = {name: other for name in elements.columns if (other := self.outside_list(name))}
        counts = np.maximum(lengths, 1) if outside else lengths
        columns = [name for name in self.columns if name != column and name not in outside.values()]
        columns += [name for name in elements.columns if name not in self._locations]
        check_shape(self._budget.limits, int(counts.sum()), len(columns))
        self.note(f"read a row for each object in {quoted(column)}")
        if empty := int(np.count_nonzero(counts == 0)):
            self.note(f"left out {counted(empty, 'row')} with nothing in {quoted(column)}")
        rows = np.repeat(np.arange(self.rows), counts)
        in_list = lengths[rows] > 0
        table = self._with_rows(
            rows, _locations_at(elements._locations, np.where(in_list, np.cumsum(in_list) - 1, -1)), columns
        )
        for name, other in outside.items():
            both = [table._cells(name), table._cells(other)]
            inner, outer = both if both[0].dtype == both[1].dtype else map(as_text, both)
            merged = pl.DataFrame({name: inner.zip_with(pl.Series(in_list), outer)})
            table._locations[name] = _Location(FrameTable(merged, True, self.notes, self._notation, typed=True))
        table.object_lists = elements.object_lists
        return table


def _locations_at(locations: dict[str, _Location], rows: np.ndarray) -> dict[str, _Location]:
    """The columns of one table share one array of rows."""
    moved = {
        table: location.at(rows)
        for table, location in {location.table: location for location in locations.values()}.items()
    }
    return {name: moved[location.table] for name, location in locations.items()}


def _flattened(table: Table, budget: _Budget, depth: int) -> NestedTable:
    check(budget.limits, "max_json_depth", depth, "levels of nesting")
    locations, nesting = dict.fromkeys(table.columns, _Location(table)), dict(table._nested_columns())
    columns: list[str] = []
    lists = [column for column, shape in nesting.items() if shape is list]
    for column in table.columns:
        fields = None
        if nesting.get(column) is dict:
            objects = table.values(column) if isinstance(table, JsonTable) else table._cells(column)
            fields = _fields(table, column, objects, budget, table.where)
        inner = None if fields is None else _flattened(fields, budget, depth + 1)
        # An object also stays whole if the table already has a key such as `stock.berlin`.
        if inner is None or not locations.keys().isdisjoint(inner._locations):
            columns.append(column)
            continue
        columns += inner.columns
        locations |= inner._locations
        lists += inner.object_lists
    nested = NestedTable(table, locations, columns, budget, None)
    nested.object_lists = lists
    return nested


def _fields(
    parent: Table, column: str, objects: list[Any] | pl.Series, budget: _Budget, where: Callable[[int], str]
) -> Table | None:
    """The table with a row for each object and a dotted column for each key; None if the objects stay whole."""
    if isinstance(objects, pl.Series):
        names = objects.struct.fields
        if not names or not budget.spend(len(objects), len(names), len(objects) * len(names)):
            return None
        frame = pl.DataFrame({f"{column}.{name}": simplify(objects.struct.field(name)) for name in names})
        return FrameTable(frame, True, parent.notes, parent._notation, typed=True)
    rows = [cell or {} for cell in objects]
    keys = tuple(dict.fromkeys(chain.from_iterable(rows)))
    if not keys or not budget.spend(len(rows), len(keys), sum(map(len, rows))):
        return None
    fields = JsonTable(rows, keys, tuple(f"{column}.{key}" for key in keys), True, parent._notation)
    fields.notes, fields.name_row = parent.notes, where
    return fields
