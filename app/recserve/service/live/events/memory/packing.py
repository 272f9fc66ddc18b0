"""Bit packing of a page of events. Each field takes as many bits as its values in that page need, and often none.

A page is an int64 array with these parts:

1. `PAGE_ROWS` int32 links, which `chains.py` gives a meaning. That of a deleted row is negative.
2. The number of bits in a row, and then a base and a format for each field.
3. The rows, each with a code for each field.
4. The values of the fields that are stored as runs.

A format has five parts, from its lowest bit: the field's offset in a row (16 bits), its width (8), its encoding (8)
and, if the code 0 stands for a missing value, which of `_MISSING` that is. Floats are handled as their 64 bits.
The kernels take pages as `addresses`, an int64 for each.
"""

import numpy as np

from recserve.kernels.jit import exact_kernel
from recserve.kernels.simd.addresses import load_int32, load_int64, prefetch_address
from recserve.kernels.simd.internals import unmanaged_inline
from recserve.recommender.state.events import FIELDS, OFFSETS, RECORD

PAGE_ROWS = 2048
FIELD_NUMBERS = {name: number for number, name in enumerate(FIELDS)}

_HEADER = PAGE_ROWS // 2
_ROWS = _HEADER + 1 + 2 * len(FIELDS)
# Frame of reference: the value is base + code, plus the row's place in the page if it is serial, or over a power of
# ten if it is decimal. For runs, the code numbers the values that begin at the word `base`.
_PLAIN, _RUNS, _SERIAL, _DECIMAL = range(4)
_SCALES = np.array([1, 10, 100, 1e3, 1e6])
_NAN = np.float64(np.nan).view(np.int64).item()
_MISSING = np.array([0, 0, -1, _NAN])
_INT64, _INT32, _FLOAT = 1, 2, 3
_TYPES = np.array([{"<i8": _INT64, "<i4": _INT32, "<f8": _FLOAT}[RECORD[name].str] for name in FIELDS])
_OFFSETS = np.array(list(OFFSETS.values()))
_WORDS = RECORD.itemsize // 8
_POSITION = FIELD_NUMBERS["position"]


def open_page() -> np.ndarray:
    """A page whose rows are whole records, so that any can be added. See `open_parts`."""
    page = np.empty(_ROWS + PAGE_ROWS * _WORDS + 1, np.int64)
    page[_HEADER], page[_HEADER + 1 : _ROWS : 2] = 64 * _WORDS, 0
    page[_HEADER + 2 : _ROWS : 2] = 8 * _OFFSETS | np.where(_TYPES == _INT32, 32, 64) << 16
    return page


def open_parts(page: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Views of the records and the links of an open page."""
    return page[_ROWS:-1].view(RECORD), links_of(page)


def links_of(page: np.ndarray) -> np.ndarray:
    return page[:_HEADER].view(np.int32)


@unmanaged_inline
def _decode(page: int, place: int, row_bits: int, base: int, form: int) -> int:
    width, encoding, code = form >> 16 & 255, form >> 24 & 255, 0
    if width:
        bit = place * row_bits + (form & 0xFFFF)
        at, shift = page + 8 * (_ROWS + (bit >> 6)), np.uint64(bit & 63)
        bits = np.uint64(load_int64(at)) >> shift | np.uint64(load_int64(at + 8) << 1) << (np.uint64(63) - shift)
        code = np.int64(bits & ~np.uint64(0) >> np.uint64(64 - width))  # type: ignore[assignment]
    if code == 0 and form >> 32:
        return _MISSING[form >> 32]
    if encoding == _PLAIN:
        return base + code
    if encoding == _RUNS:
        return load_int64(page + 8 * (base + code))
    if encoding == _SERIAL:
        return base + code + place
    return np.float64((base + code) / _SCALES[encoding - _DECIMAL]).view(np.int64)  # type: ignore[return-value]


@unmanaged_inline
def field_at(addresses: np.ndarray, row: int, field: int) -> int:
    """The bits of one field of a row."""
    page = addresses[row // PAGE_ROWS]
    at = page + 8 * (_HEADER + 1 + 2 * field)
    return _decode(page, row % PAGE_ROWS, load_int64(page + 8 * _HEADER), load_int64(at), load_int64(at + 8))


@unmanaged_inline
def link_at(addresses: np.ndarray, row: int) -> int:
    """It also starts to load the page's header, which whoever follows links needs next."""
    page = addresses[row // PAGE_ROWS]
    for word in range(_HEADER, _ROWS + 7, 8):
        prefetch_address(page + 8 * word)
    return load_int32(page + 4 * (row % PAGE_ROWS))


@exact_kernel
def unpack_rows(addresses: np.ndarray, rows: np.ndarray, records: np.ndarray) -> None:
    """Fill `records` with these int32 rows."""
    words, halves = records.view(np.int64), records.view(np.int32)
    for row in rows[:1024]:
        page = addresses[row // PAGE_ROWS]
        prefetch_address(page + 8 * _ROWS + row % PAGE_ROWS * load_int64(page + 8 * _HEADER) // 8)
    for at, row in enumerate(rows):
        for field in range(len(_TYPES)):
            if _TYPES[field] == _INT32:
                halves[2 * at * _WORDS + _OFFSETS[field] // 4] = field_at(addresses, row, field)
            else:
                words[at * _WORDS + _OFFSETS[field] // 8] = field_at(addresses, row, field)


@exact_kernel
def unpack_column(addresses: np.ndarray, rows: np.ndarray, field: int, values: np.ndarray) -> None:
    """Fill `values`, int32 or int64, with the bits of one field of these ascending int32 rows."""
    first = 0
    while first < len(rows):
        number = rows[first] // PAGE_ROWS
        page, end = addresses[number], min(first + PAGE_ROWS - rows[first] % PAGE_ROWS, len(rows))
        while rows[end - 1] // PAGE_ROWS != number:
            end -= 1
        at, row_bits = page + 8 * (_HEADER + 1 + 2 * field), load_int64(page + 8 * _HEADER)
        base, form, own, part = load_int64(at), load_int64(at + 8), rows[first:end], values[first:end]
        if form >> 16 == 0:
            part[:] = base
        else:
            for place in range(len(own)):
                part[place] = _decode(page, own[place] & (PAGE_ROWS - 1), row_bits, base, form)
        first = end


@exact_kernel
def rows_not_deleted(addresses: np.ndarray, first: int, end: int) -> np.ndarray:
    """int32: those from `first` up to `end`."""
    rows, count = np.empty(max(end - first, 0), np.int32), 0
    for row in range(first, end):
        rows[count] = row
        count += load_int32(addresses[row // PAGE_ROWS] + 4 * (row % PAGE_ROWS)) >= 0
    return rows[:count]


@exact_kernel
def neighbours(addresses: np.ndarray, rows: np.ndarray, end: int) -> np.ndarray:
    """int32: on either side of each of these ascending rows, the nearest that is not deleted, unless it is one."""
    found = [np.int32(0) for _ in range(0)]
    for at in range(len(rows)):
        for step in -1, 1:
            row = rows[at] + step
            while 0 <= row < end and load_int32(addresses[row // PAGE_ROWS] + 4 * (row % PAGE_ROWS)) < 0:
                row += step
            if 0 <= row < end and not (0 <= at + step < len(rows) and rows[at + step] == row):
                found.append(np.int32(row))
    return np.array(found)


@exact_kernel
def find_position(addresses: np.ndarray, end: int, position: int) -> int:
    """Binary search for the first of `end` rows whose position is at least this."""
    low = 0
    while low < end:
        middle = (low + end) // 2
        low, end = (middle + 1, end) if field_at(addresses, middle, _POSITION) < position else (low, middle)
    return low


@unmanaged_inline
def _bit_length(value: int) -> int:
    bits = 0
    while bits < 64 and np.uint64(value) >> np.uint64(bits):
        bits += 1
    return bits


@exact_kernel
def _as_decimals(values: np.ndarray, codes: np.ndarray) -> int:
    """Write floats as integers at the least scale that loses nothing, and return the encoding."""
    numbers = values.view(np.float64)
    for index, scale in enumerate(_SCALES):
        for at, number in enumerate(numbers):
            if np.isnan(number):
                codes[at] = _NAN
                continue
            codes[at] = np.rint(number * scale) if abs(number * scale) < 2**53 else 0
            if np.float64(codes[at] / scale).view(np.int64) != values[at]:
                break
        else:
            return _DECIMAL + index
    for at, value in enumerate(values):
        codes[at] = value
    return _PLAIN


@exact_kernel
def _encode(values: np.ndarray, field: int, codes: np.ndarray) -> tuple[int, int, int]:
    """Write the codes of a field's int64 `values` in the encoding that takes the fewest bits.

    Returns the base, the format without an offset, and the number of runs if it stores those.
    """
    runs, encoding, missing = 1, _PLAIN, _MISSING[_TYPES[field]]
    for at in range(1, len(values)):
        runs += values[at] != values[at - 1]
    if runs == 1:
        return values[0], 0, 0
    if _TYPES[field] == _FLOAT:
        encoding = _as_decimals(values, codes)
    else:
        encoding, step = (_SERIAL, 1) if field == _POSITION else (_PLAIN, 0)
        for at, value in enumerate(values):
            codes[at] = value - step * at
    low, high, lacks = 2**63 - 1, -(2**63), False
    for code in codes:
        if code == missing and encoding != _SERIAL:
            lacks = True
        else:
            low, high = min(low, code), max(high, code)
    base = min(low, high) - lacks
    width, run_width = _bit_length(high - base), _bit_length(runs - 1)
    if run_width * len(values) + 64 * runs < width * len(values):
        codes[0] = 0
        for at in range(1, len(values)):
            codes[at] = codes[at - 1] + (values[at] != values[at - 1])
        return 0, run_width << 16 | _RUNS << 24, runs
    for at, code in enumerate(codes):
        codes[at] = 0 if lacks and code == missing else code - base
    return base, width << 16 | encoding << 24 | (_TYPES[field] if lacks else 0) << 32, 0


@exact_kernel
def pack(records: np.ndarray, links: np.ndarray) -> np.ndarray:
    """The page of `PAGE_ROWS` records and their int32 links."""
    words, halves, fields = records.view(np.int64), records.view(np.int32), len(_TYPES)
    values, codes = np.empty((fields, PAGE_ROWS), np.int64), np.empty((fields, PAGE_ROWS), np.int64)
    header, row_bits, run_words = np.empty((fields, 3), np.int64), 0, 0
    for field in range(fields):
        column, offset = values[field], _OFFSETS[field]
        if _TYPES[field] == _INT32:
            for at in range(PAGE_ROWS):
                column[at] = halves[np.uint64(2 * at * _WORDS + offset // 4)]
        else:
            for at in range(PAGE_ROWS):
                column[at] = words[np.uint64(at * _WORDS + offset // 8)]
        base, form, runs = _encode(column, field, codes[field])
        header[field, 0], header[field, 1], header[field, 2] = base, form | row_bits, runs
        row_bits, run_words = row_bits + (form >> 16 & 255), run_words + runs
    # A code is read as two words, so one more follows the rows.
    free = _ROWS + PAGE_ROWS * row_bits // 64 + 1
    page = np.zeros(free + run_words, np.int64)
    bits, own_links, page[_HEADER] = page[_ROWS:].view(np.uint64), page.view(np.int32), row_bits
    for at in range(PAGE_ROWS):
        own_links[at] = links[at]
    for field in range(fields):
        base, form, runs = header[field, 0], header[field, 1], header[field, 2]
        page[_HEADER + 1 + 2 * field], page[_HEADER + 2 + 2 * field] = free if runs else base, form
        for at in range(PAGE_ROWS if form >> 16 & 255 else 0):
            bit, code = at * row_bits + (form & 0xFFFF), np.uint64(codes[field, at])
            word, shift = np.uint32(bit >> 6), np.uint64(bit & 63)
            bits[word] |= code << shift
            bits[word + 1] |= code >> np.uint64(1) >> (np.uint64(63) - shift)
            if runs:
                page[free + codes[field, at]] = values[field, at]
        free += runs
    return page
