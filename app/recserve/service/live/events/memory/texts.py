"""The ids that a log's events name. They are bytes in one array, so that millions are small and one can be wiped."""

import secrets
from collections.abc import Sequence

import numpy as np
import orjson

from recserve.kernels.jit import exact_kernel
from recserve.kernels.simd.internals import unmanaged_inline
from recserve.kernels.simd.prefetch import prefetch

Arrays = tuple[np.ndarray, np.ndarray, np.ndarray, int]
"""A hash table of texts.

0. uint8: the texts as orjson writes them, quotes included, which is how stored blocks have them. A wiped one is zeros.
1. int64[more than texts]: where each starts, and so where the one before ends.
2. int32[a power of 2]: slots with linear probing, which hold 1 + a text's number, or 0.
3. The seed of the hash. It is random, so that nobody can choose ids that collide.
"""

_QUOTE, _BACKSLASH, _COMMA, _OPEN, _CLOSE = b'"\\,[]'
_AHEAD = 8


class TextTable:
    """Numbers texts in order of first appearance. One thread may add while any number read."""

    def __init__(self, arrays: Arrays | None = None, count: int = 0) -> None:
        empty = np.zeros(0, np.uint8), np.zeros(1, np.int64), np.zeros(1, np.int32), secrets.randbits(63)
        self.arrays, self.count = arrays or empty, count

    def size(self) -> int:
        """Bytes. The room to spare is not counted, since the system does not give it until it is used."""
        return self.arrays[1].item(self.count) + 8 * self.count + self.arrays[2].nbytes

    def copied(self) -> list[np.ndarray]:
        """Its arrays and seed, without the room to spare."""
        characters, starts, slots, seed = self.arrays
        return [characters[: starts[self.count]].copy(), starts[: self.count + 1].copy(), slots.copy(), np.array(seed)]

    def add(self, json: bytes, start: int, most: int) -> np.ndarray:
        """The int32 numbers of at most `most` texts in the JSON list that opens at `start`, followed by a -1."""
        characters, starts, slots, seed = self.arrays
        used, count = starts.item(self.count) + len(json) - start, self.count + most
        if used > len(characters) or count >= len(starts) or 3 * count > 2 * len(slots):
            if 3 * count > 2 * len(slots):
                slots = _rehash(self.arrays, self.count, 1 << (3 * count // 2).bit_length())
            else:
                # A reader of the earlier arrays must not follow a new slot past their end.
                slots = slots.copy()
            characters = grown(characters[: starts[self.count]], used) if used > len(characters) else characters
            self.arrays = characters, grown(starts, count + 1), slots, seed
        numbers, self.count = _add(self.arrays, self.count, json, start, most)
        return numbers


class Texts:
    """The texts of one field as a snapshot sees them. Any thread may read it, and no number ever changes.

    All versions share one `TextTable`. `without` wipes texts there, and leaves a copy of them with the earlier
    version, so they are gone as soon as the last snapshot that could read them is.
    """

    def __init__(self, table: TextTable) -> None:
        self.table = table
        self._next: Texts | None = None
        self._wiped_texts: dict[int, str] = {}
        self._wiped_numbers: dict[str, int] = {}

    def __len__(self) -> int:
        return self.table.count

    def __getitem__(self, number: int) -> str:
        return self.take(np.array([range(len(self))[number]]))[0]

    def get(self, text: str) -> int:
        """Its number, or -1."""
        number, version = _find(self.table.arrays, orjson.dumps(text)), self
        while version._next is not None:
            if text in version._wiped_numbers:
                return version._wiped_numbers[text]
            version = version._next
        return number

    def take(self, numbers: np.ndarray) -> list[str]:
        """The texts with these numbers. A wiped one is empty, as is -1."""
        numbers, version, kept = np.array(numbers, np.int32), self, dict[int, str]()
        json = _join(self.table.arrays, numbers)
        while version._next is not None:
            # Some may have been wiped, even while they were read.
            listed, wiped = numbers.tolist(), dict[int, str]()
            while version._next is not None:
                wiped |= {number: version._wiped_texts[number] for number in version._wiped_texts.keys() & listed}
                version = version._next
            kept |= {at: wiped[number] for at, number in enumerate(listed) if number in wiped}
            numbers[list(kept)] = -1
            json = _join(self.table.arrays, numbers)
        texts = orjson.loads(json.data)
        for at, text in kept.items():
            texts[at] = text
        return texts

    def add(self, texts: Sequence[str]) -> np.ndarray:
        """The int32 number of each text, followed by a -1 for codes of -1 to take. Only the writer may call it."""
        return self.table.add(orjson.dumps(texts), 0, len(texts))

    def without(self, numbers: np.ndarray) -> "Texts":
        """The next version. A wiped text that comes again gets a new number."""
        self._wiped_texts = dict(zip(numbers.tolist(), self.take(numbers), strict=True))
        self._wiped_numbers = {text: number for number, text in self._wiped_texts.items()}
        self._next = Texts(self.table)
        _wipe(self.table.arrays, numbers.astype(np.int32))
        return self._next


def grown(array: np.ndarray, size: int) -> np.ndarray:
    """This array if it has `size` entries, or else a copy with those and room to spare, filled with zeros."""
    if len(array) >= size:
        return array
    larger = np.zeros(size + size // 2, array.dtype)
    larger[: len(array)] = array
    return larger


@unmanaged_inline
def _hash(characters: np.ndarray | bytes, first: int, end: int, seed: int) -> int:
    state = np.uint64(seed)
    for at in range(first + 1, end - 1):
        state = (state ^ np.uint64(characters[at])) * np.uint64(0x9E3779B97F4A7C15)
        state ^= state >> np.uint64(32)
    return np.int64(state)  # type: ignore[return-value]


@unmanaged_inline
def _slot(table: Arrays, json: bytes, first: int, end: int, hashed: int) -> int:
    """The slot that has the text `json[first:end]`, or the free one where it belongs."""
    characters, starts, slots, _ = table
    slot = hashed & len(slots) - 1
    while slots[slot]:
        start, same = starts[slots[slot] - 1], 0
        if starts[slots[slot]] - start == end - first:
            while first + same < end and characters[start + same] == json[first + same]:
                same += 1
            if first + same == end:
                break
        slot = slot + 1 & len(slots) - 1
    return slot


@exact_kernel
def _find(table: Arrays, json: bytes) -> int:
    hashed = _hash(json, 0, len(json), table[3])
    number = table[2][_slot(table, json, 0, len(json), hashed)] - 1
    # The writer may have just given the free slot to another text.
    return number if table[2][_slot(table, json, 0, len(json), hashed)] - 1 == number else -1


@exact_kernel
def _add(table: Arrays, count: int, json: bytes, start: int, most: int) -> tuple[np.ndarray, int]:
    """See `TextTable.add`. It also returns the new count.

    A look-up waits for memory three times, so the list is hashed first, and each of the three is prefetched.
    """
    characters, starts, slots, seed = table
    ends, hashes, listed, mask = np.empty(most, np.int64), np.zeros(most + 3 * _AHEAD, np.int64), 0, len(slots) - 1
    first = start + 1
    while listed < most and first < len(json) and json[first] == _QUOTE:
        end = first + 1
        while end < len(json) - 1 and json[end] != _QUOTE:
            end += 1 + (json[end] == _BACKSLASH)
        ends[listed], hashes[listed] = end + 1, _hash(json, first, end + 1, seed)
        listed, first = listed + 1, end + 2
    numbers, first = np.full(listed + 1, -1, np.int32), start + 1
    for at in range(listed):
        prefetch(slots, hashes[at + 3 * _AHEAD] & mask)
        prefetch(starts, slots[hashes[at + 2 * _AHEAD] & mask] - 1)
        prefetch(characters, starts[max(slots[hashes[at + _AHEAD] & mask] - 1, 0)])
        slot = _slot(table, json, first, ends[at], hashes[at])
        if not slots[slot]:
            for offset in range(ends[at] - first):
                characters[starts[count] + offset] = json[first + offset]
            starts[count + 1] = starts[count] + ends[at] - first
            slots[slot] = count = count + 1
        numbers[at], first = slots[slot] - 1, ends[at] + 1
    return numbers, count


@exact_kernel
def _rehash(table: Arrays, count: int, size: int) -> np.ndarray:
    """`size` new slots for the texts that are not wiped."""
    (characters, starts, _, seed), slots = table, np.zeros(size, np.int32)
    for number in range(count):
        if characters[starts[number]]:
            slot = _hash(characters, starts[number], starts[number + 1], seed) & size - 1
            while slots[slot]:
                slot = slot + 1 & size - 1
            slots[slot] = number + 1
    return slots


@exact_kernel
def _join(table: Arrays, numbers: np.ndarray) -> np.ndarray:
    """uint8: a JSON list of the texts with these int32 numbers."""
    characters, starts, size = table[0], table[1], 2
    for number in numbers:
        size += 3 if number < 0 else starts[number + 1] - starts[number] + 1
    json, end = np.empty(size, np.uint8), 1
    for number in numbers:
        if number < 0 or not characters[starts[number]]:
            json[end], json[end + 1], end = _QUOTE, _QUOTE, end + 2
        else:
            for at in range(starts[number], starts[number + 1]):
                json[end], end = characters[at], end + 1
        json[end], end = _COMMA, end + 1
    end = max(end, 2)
    json[0], json[end - 1] = _OPEN, _CLOSE
    return json[:end]


@exact_kernel
def _wipe(table: Arrays, numbers: np.ndarray) -> None:
    for number in numbers:
        table[0][table[1][number] : table[1][number + 1]] = 0
