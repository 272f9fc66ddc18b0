"""Which columns are features, and of what kind."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection
from itertools import chain

import numpy as np

from recserve.data.features.columns import Column, list_levels
from recserve.data.messages import counted, listed, quoted
from recserve.data.roles.columns import holds_titles, is_prose
from recserve.data.roles.names import names_an_id, usual_roles
from recserve.data.table.base import Table
from recserve.errors import Invalid
from recserve.schemas.base import TableRequest

# Reasons for leaving a column out, as the notes give them.
IDENTIFIES = "it only identifies rows"
PROSE = "it is free text, which `text_columns` would use"
TITLE = "it holds names, whose words `text_columns` would use"
CONSTANT = "it is the same in every row"

_FEW_VALUES, _SAMPLE_ROWS = 20, 10_000
_MOST_LEVELS, _FEWEST_LEVELS, _LEVEL_CELLS = 64, 16, 1 << 24
_SERIAL_NAME = re.compile(r"(?i:(^|[\W_])(number|no|nr|idx|row|rowname|rownames|serial)\.?|^(index|#|unnamed.*))$")
_TIME_NAME = re.compile(r"(?i)year|month|week|day|date|hour|minute|second|time|epoch|^(yr|ts|t)$")
# A count from below this, and not in the first column, may well be an amount.
_FIRST_RECORD_NUMBER = 100


def choose_columns(table: Table, request: TableRequest, taken: Collection[str]) -> tuple[list[Column], list[str]]:
    """The feature columns and the text columns. `taken` have other roles. Says what it leaves out in `table.notes`."""
    texts = _named(table, request.text_columns, "text_columns")
    if "feature_columns" in request.model_fields_set:
        names = [name for name in _named(table, request.feature_columns, "feature_columns") if name not in texts]
        columns = [_as_given(table, name) for name in names]
    else:
        columns, left_out = _defaults(table, [name for name in table.columns if name not in (*taken, *texts)])
        if "text_columns" not in request.model_fields_set and _has_only_text(table, columns, left_out):
            chosen = {*left_out.pop(PROSE, []), *left_out.pop(TITLE, []), *(column.name for column in columns)}
            columns, texts = [], [name for name in table.columns if name in chosen]
        for reason, names in left_out.items():
            note_left_out(table, names, reason)
    if not (columns or texts):
        raise Invalid(
            f"None of the columns {listed(table.columns)} can be a feature: they are ids, targets, empty or constant. "
            "Add a column of numbers or categories, or name some in `feature_columns` or `text_columns`."
        )
    return columns, texts


def note_left_out(table: Table, names: list[str], reason: str) -> None:
    if names:
        table.note(f"left out {listed(names)} as a feature: {reason}")


def _has_only_text(table: Table, columns: list[Column], left_out: dict[str, list[str]]) -> bool:
    """Whether text is all there is to go by. Titles that repeat, as those of variants do, are text beside prose."""
    return not columns or (PROSE in left_out and all(holds_titles(table, column.name) for column in columns))


def _named(table: Table, names: list[str] | None, field: str) -> list[str]:
    return list(dict.fromkeys(table.require(name, field) for name in names or ()))


def _as_given(table: Table, name: str) -> Column:
    kind = table.kind(name)
    if kind == "text":
        return _category(table, name, _level_counts(table, name))
    if kind == "vector":
        return Column(name, "vector", table.vector_length(name))
    return Column(name, "time" if kind == "time" else "number")


def _defaults(table: Table, names: list[str]) -> tuple[list[Column], dict[str, list[str]]]:
    columns, left_out = [], defaultdict(list)
    # Lists of numbers are points, and keep every coordinate.
    are_points = not table.named and not any(table.kind(name) in ("text", "time") for name in names)
    for name in names:
        verdict = _as_given(table, name) if are_points else _as_feature(table, name, alone=len(names) == 1)
        if isinstance(verdict, Column):
            columns.append(verdict)
        else:
            left_out[verdict].append(name)
    return columns, left_out


def _as_feature(table: Table, name: str, alone: bool) -> Column | str:
    """The column as a feature, or why it is none."""
    kind = table.kind(name)
    if kind == "text":
        return _text_as_feature(table, name, alone)
    if kind == "empty":
        return "it is empty"
    if kind != "number" or alone:
        return _as_given(table, name)
    if _names_a_code(name):
        return _text_as_feature(table, name, alone)
    return IDENTIFIES if _is_row_number(table, name) else Column(name, "number")


def _names_a_code(name: str) -> bool:
    """Whether the name is like `store_id` or `InvoiceNo`."""
    return names_an_id(name) or usual_roles(name).get("basket") == 0


def _is_row_number(table: Table, name: str) -> bool:
    """Whether a column of numbers is a row's number or a record's. In a sorted table those give the target away."""
    is_serial, is_first = bool(_SERIAL_NAME.search(name)), name == table.columns[0]
    if not (is_serial or is_first) and table.typed and table.starts_with_float(name):
        return False
    numbers = table.first_numbers(name, _SAMPLE_ROWS)
    if is_serial and _mostly_distinct_integers(numbers):
        return True
    starts_right = numbers[0] >= _FIRST_RECORD_NUMBER or (numbers[0] in (0, 1) and (is_serial or is_first))
    return starts_right and not _TIME_NAME.search(name) and _counts_up(numbers)


def _text_as_feature(table: Table, name: str, alone: bool) -> Column | str:
    counts = _level_counts(table, name)
    if table.holds_lists(name) and max(counts.values(), default=0) > 1:
        return _category(table, name, counts)
    filled = sum(counts.values())
    if len(counts) <= 1 and filled in (0, table.rows) and not alone:
        return CONSTANT
    mostly_distinct = len(counts) > filled / 2 and (len(counts) > _FEW_VALUES or len(counts) == filled > 3)
    if alone and len(counts) == filled and any(" " in value for value in counts):
        return PROSE
    # Remarks repeat too, but most rows have none.
    if (mostly_distinct or filled < table.rows / 2 or len(counts) == filled) and is_prose(table, name):
        return PROSE
    if (mostly_distinct or (alone and len(counts) > _MOST_LEVELS)) and holds_titles(table, name):
        return TITLE
    if mostly_distinct or (_names_a_code(name) and len(counts) > max(_FEW_VALUES, filled / 5)):
        return IDENTIFIES
    return _category(table, name, counts)


def _counts_up(numbers: np.ndarray) -> bool:
    """Whether each is one more than the last, but for a few gaps and new starts. A short cycle does not count."""
    steps = np.count_nonzero(np.diff(numbers) == 1)
    return bool(steps > 0.75 * (len(numbers) - 1)) and len(np.unique(numbers)) > _FEW_VALUES


def _mostly_distinct_integers(numbers: np.ndarray) -> bool:
    distinct = len(np.unique(numbers))
    many = distinct == len(numbers) or distinct > max(_FEW_VALUES, len(numbers) / 3)
    return many and bool(np.all(numbers % 1 == 0))


def _level_counts(table: Table, name: str) -> dict[str, int]:
    """How often each value occurs, in any letter case, the most frequent first. Each has its first spelling."""
    if table.holds_lists(name):
        written = dict(Counter(chain.from_iterable(list_levels(table, name))))
    else:
        levels, codes = table.levels(name)
        written = dict(zip(levels.to_list(), np.bincount(codes + 1)[1:].tolist(), strict=True))
    spellings, counts = dict[str, str](), Counter[str]()
    for level, count in written.items():
        counts[spellings.setdefault(level.lower(), level)] += count
    return dict(counts.most_common())


def _category(table: Table, name: str, counts: dict[str, int]) -> Column:
    most = min(_MOST_LEVELS, max(_FEWEST_LEVELS, _LEVEL_CELLS // table.rows))
    levels = list(counts)[:most]
    if len(counts) > most:
        rarer = counted(len(counts) - most, "rarer value")
        table.note(f"column {quoted(name)}: told its {most} most frequent values apart, and took {rarer} as one")
    return Column(name, "category", len(levels), levels, table.holds_lists(name))
