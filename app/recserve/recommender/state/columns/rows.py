"""The attributes of all items, kept as JSON, which takes a quarter of the memory of dicts."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any, overload

import orjson

Attributes = dict[str, Any]

_PAGE = 512
_EMPTY = b"{}"
# The header of a bytes object, the allocator's rounding, and the page's pointer.
_ROW_BYTES = 49


def packed(attributes: Attributes) -> bytes:
    # orjson sets aside kilobytes for each result, and a copy does not keep them.
    return bytes(memoryview(orjson.dumps(attributes))) if attributes else _EMPTY


@dataclass(frozen=True, eq=False)
class Rows(Sequence[Attributes]):
    """Immutable. Reading a row gives a new dict. A write copies only the pages that it touches."""

    _pages: tuple[tuple[bytes, ...], ...] = ()
    _count: int = 0
    size: int = 0
    """Bytes."""

    def __len__(self) -> int:
        return self._count

    @overload
    def __getitem__(self, number: int) -> Attributes: ...

    @overload
    def __getitem__(self, number: slice) -> list[Attributes]: ...

    def __getitem__(self, number: int | slice) -> Attributes | list[Attributes]:
        if isinstance(number, slice):
            return [self[each] for each in range(self._count)[number]]
        return orjson.loads(self._pages[number // _PAGE][number % _PAGE])

    def __iter__(self) -> Iterator[Attributes]:
        return map(orjson.loads, chain.from_iterable(self._pages))

    def updated(self, rows: Mapping[int, Attributes]) -> "Rows":
        """With these rows replaced or added. New numbers come in order, without a gap."""
        touched: dict[int, list[bytes]] = {}
        pages, count, size = list(self._pages), self._count, self.size
        for number, attributes in rows.items():
            at, place = divmod(number, _PAGE)
            if (page := touched.get(at)) is None:
                page = touched[at] = list(pages[at]) if at < len(pages) else []
            size += _bytes(row := packed(attributes))
            if number < self._count:
                size -= _bytes(page[place])
                page[place] = row
            else:
                page.append(row)
                count += 1
        for at in sorted(touched):
            pages[at : at + 1] = [tuple(touched[at])]
        return Rows(tuple(pages), count, size)


def _bytes(row: bytes) -> int:
    return len(row) + _ROW_BYTES if len(row) > len(_EMPTY) else 8
