"""Column names: the source's own, made distinct, or those that the request gives."""

from collections import Counter
from collections.abc import Sequence
from functools import lru_cache

from recserve.data.messages import counted, quoted
from recserve.errors import Invalid


@lru_cache(maxsize=32)
def numbered(count: int) -> tuple[str, ...]:
    return tuple(map(str, range(count)))


def given(names: Sequence[str], count: int) -> tuple[str, ...]:
    """The request's `names` for a table of `count` columns."""
    if len(names) != count:
        raise Invalid(f"names: {counted(len(names), 'name')} for {counted(count, 'column')}. Give one for each column.")
    if len(set(names)) < count:
        raise Invalid(f"names: {quoted(Counter(names).most_common(1)[0][0])} is there twice. Give distinct names.")
    return tuple(names)


def distinct(header: Sequence[str], notes: list[str]) -> tuple[str, ...]:
    """A file's header, in which an empty name becomes "column 3" and a second "price" becomes "price (2)"."""
    wanted = [" ".join(name.split()) or f"column {place}" for place, name in enumerate(header, 1)]
    taken = set(wanted)
    seen: Counter[str] = Counter()
    names = []
    for name in wanted:
        seen[name] += 1
        if seen[name] > 1:
            while f"{name} ({seen[name]})" in taken:
                seen[name] += 1
            name = f"{name} ({seen[name]})"
            taken.add(name)
        names.append(name)
    if renamed := [new for new, old in zip(names, wanted, strict=True) if new != old]:
        notes.append(f"renamed {counted(len(renamed), 'repeated column name')}, the first to {quoted(renamed[0])}")
    return tuple(names)
