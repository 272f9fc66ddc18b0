"""The rows of a log, in pages that are copied on write."""

from collections.abc import Sequence

import numpy as np

from recserve.recommender.state.events import RECORD, raw
from recserve.service.live.events.memory import packing
from recserve.service.live.events.memory.packing import FIELD_NUMBERS, PAGE_ROWS

_NONE = np.empty(0, np.int64)


class Pages:
    """Owns the pages that `addresses` points to, so hold it while a kernel reads them. Rows are ascending int32.

    No row in it ever changes, and any thread may read it. All pages are packed but the last, to which one writer may
    add rows. A reader knows how many rows it may see.
    """

    def __init__(
        self,
        pages: Sequence[np.ndarray] = (),
        size: int = 0,
        deleted: np.ndarray = _NONE,
        addresses: np.ndarray | None = None,
    ) -> None:
        self.pages = list(pages) or [packing.open_page()]
        self.addresses = _addresses(self.pages) if addresses is None else addresses
        self.size = size
        """The bytes of the packed pages."""
        self.deleted = deleted
        """How many rows of each page are deleted. Pages beyond its end have none."""
        records, self._open_links = packing.open_parts(self.pages[-1])
        self._open_records = raw(records)

    def __reduce__(self) -> tuple[type, tuple[list[np.ndarray], int, np.ndarray]]:
        return Pages, (self.pages, self.size, self.deleted)

    def count_before(self, row: int) -> int:
        """How many earlier rows are not deleted."""
        if not len(self.deleted):
            return row
        number, place = divmod(row, PAGE_ROWS)
        return row - int(
            self.deleted[:number].sum() + np.count_nonzero(packing.links_of(self.pages[number])[:place] < 0)
        )

    def take(self, rows: np.ndarray) -> np.ndarray:
        """The records in these rows, which may be in any order."""
        records = np.empty(len(rows), RECORD)
        packing.unpack_rows(self.addresses, np.ascontiguousarray(rows, np.int32), records)
        return records

    def column(self, field: str, rows: np.ndarray) -> np.ndarray:
        values = np.empty(len(rows), RECORD[field])
        packing.unpack_column(self.addresses, rows, FIELD_NUMBERS[field], values.view(f"i{values.itemsize}"))
        return values

    def appended(self, end: int, records: np.ndarray, links: np.ndarray) -> "Pages":
        """With these rows after the first `end`. It is the same object unless a page got full."""
        place = end % PAGE_ROWS
        taken = min(len(records), PAGE_ROWS - place)
        self._open_records[place : place + taken] = raw(records)[:taken]
        self._open_links[place : place + taken] = links[:taken]
        if place + taken < PAGE_ROWS:
            return self
        new = [packing.pack(*packing.open_parts(self.pages[-1]))]
        while taken + PAGE_ROWS <= len(records):
            new.append(packing.pack(records[taken : taken + PAGE_ROWS], links[taken : taken + PAGE_ROWS]))
            taken += PAGE_ROWS
        size = self.size + sum(page.nbytes for page in new)
        new.append(packing.open_page())
        grown = Pages(self.pages[:-1] + new, size, self.deleted, np.append(self.addresses[:-1], _addresses(new)))
        return grown.appended(0, records[taken:], links[taken:])

    def replaced(self, rows: np.ndarray, records: np.ndarray, links: np.ndarray | None) -> "Pages":
        """With other records in these rows. Without `links` they keep theirs, and are marked as deleted."""
        pages, addresses, size = self.pages.copy(), self.addresses.copy(), self.size
        numbers, starts = np.unique(rows // PAGE_ROWS, return_index=True)
        for number, part in zip(numbers.tolist(), map(slice, starts, [*starts[1:], None]), strict=False):
            old, places, is_open = pages[number], rows[part] % PAGE_ROWS, number == len(pages) - 1
            if is_open:
                own_records, own_links = packing.open_parts(page := old.copy())
            else:
                own_records = self.take(number * PAGE_ROWS + np.arange(PAGE_ROWS))
                own_links = packing.links_of(old).copy()
            raw(own_records)[places] = raw(records)[part]
            own_links[places] = ~own_links[places] if links is None else links[part]
            if not is_open:
                page = packing.pack(own_records, own_links)
                size += page.nbytes - old.nbytes
            pages[number], addresses[number] = page, page.ctypes.data
        deleted = self.deleted
        if links is None:
            deleted = np.pad(deleted, (0, len(pages) - len(deleted))) + np.bincount(rows // PAGE_ROWS, None, len(pages))
        return Pages(pages, size, deleted, addresses)


def _addresses(pages: Sequence[np.ndarray]) -> np.ndarray:
    return np.array([page.ctypes.data for page in pages], np.int64)
