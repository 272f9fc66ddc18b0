"""From partitions of rows in any order to merged pairs, partitioned by user."""

from collections import Counter
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from recserve.data.roles.interactions import interaction_columns
from recserve.data.table.base import Table
from recserve.data.table.nested import unnest
from recserve.data.vocabulary import Vocabulary
from recserve.distributed.executor import Executor, Handle, balanced_bounds
from recserve.distributed.source.parquet import ParquetTable
from recserve.distributed.source.table import Source
from recserve.errors import Invalid
from recserve.families.lfm.inputs.pairs import Pairs
from recserve.families.lfm.inputs.reading import ParsedRows, parse_rows
from recserve.families.lfm.inputs.training import Rows, RowSummary, TrainingInfo
from recserve.families.lfm.inputs.weighting import PairCounts, Weighting, pair_values
from recserve.kernels.progress import Progress
from recserve.schemas.lfm import LfmFit
from recserve.settings import Limits

# The users of one row in this many show where to split all users into ranges with equally many rows.
_SAMPLE_STEP = 251


@dataclass(frozen=True)
class PartitionedPairs:
    """Part p is the `Pairs` of the users from `starts[p]` to `starts[p + 1]`, who are numbered from 0 in it."""

    executor: Executor
    parts: list[Handle]
    starts: list[int]

    def weighting(self, progress: Progress) -> Weighting:
        """The `Weighting.of` all pairs. It samples the same pairs, however they are partitioned."""
        counts = list(self.executor.map(PairCounts.of, zip(self.parts), progress.part(0, 0.9)))
        total = PairCounts(*map(sum, zip(*counts, strict=True)))
        step, firsts = total.sample_step, np.cumsum([0, *(each.pairs for each in counts[:-1])])
        samples = [slice(-first % step, None, step) for first in firsts]
        calls = [(part, bool(total.weighted), some) for part, some in zip(self.parts, samples, strict=True)]
        weights, ratings = zip(*self.executor.map(pair_values, calls, progress.part(0.9, 1)), strict=True)
        return Weighting.of_sample(total, concatenate(weights), concatenate(ratings))


def read_pairs(source: Source, request: LfmFit, progress: Progress) -> tuple[TrainingInfo, PartitionedPairs]:
    """As `read_training`. Each partition numbers its own ids, so rows are renumbered and then shuffled by user."""
    executor = source.executor
    parsed = executor.persist(_parse, [(table, request, at == 0) for at, table in enumerate(source.partitions())])
    summary, sampled_users = _summarize_all(executor, parsed, progress)
    info = TrainingInfo.of(summary)
    starts = balanced_bounds(np.bincount(info.users.find_once(sampled_users), minlength=len(info.users)), len(parsed))
    ids = executor.broadcast((info.users, info.items))
    rows = executor.persist(_renumber, [(part, ids, info.roles, starts) for part in parsed])
    del parsed
    pairs = PartitionedPairs(executor, executor.shuffle(rows, starts, _rows_of_users, _merge), starts)
    return replace(info, notes=source.notes + info.notes), pairs


def concatenate(parts: tuple[np.ndarray | None, ...]) -> np.ndarray | None:
    """A column from its parts, which are all None if the fit does not use it."""
    return None if parts[0] is None else np.concatenate(parts)  # type: ignore[arg-type]


def _parse(partition: ParquetTable, request: LfmFit, is_first: bool) -> ParsedRows:
    """Only the needed columns are read, unless a role is missing from them and may be in a nested column."""
    table: Table = partition
    try:
        interaction_columns(partition, request)
    except Invalid:
        table = unnest(partition.with_cells(partition.columns), request, Limits())
    return parse_rows(table, request, note_unused_numbers=is_first)


def _summarize(parsed: ParsedRows) -> tuple[RowSummary, list[str]]:
    found = parsed.interactions
    return RowSummary.of(parsed), found.users.take(found.user[::_SAMPLE_STEP])


def _summarize_all(executor: Executor, parsed: list[Handle], progress: Progress) -> tuple[RowSummary, list[str]]:
    """The summary of all rows, and the users of a sample of them."""
    users, items, guest_items = _Union(), _Union(), _Union()
    sampled_users, counts, columns, notes = list[str](), Counter[str](), None, dict[str, None]()
    for summary, sampled in executor.map(_summarize, zip(parsed), progress):
        if (columns := columns or summary.columns) != summary.columns:
            raise Invalid("`source`: the columns have no names, and seem to differ between files. Give `names`.")
        users.add(summary.users)
        items.add(summary.items)
        guest_items.add(summary.guest_items)
        sampled_users += sampled
        counts.update(summary.counts)
        notes |= dict.fromkeys(summary.notes)
    whole = RowSummary(users.joined(), items.joined(), guest_items.joined(), counts, columns or {}, list(notes))
    return whole, sampled_users


class _Union:
    """The distinct ids of many vocabularies, in order of first appearance."""

    def __init__(self) -> None:
        self._parts: list[Vocabulary] = []

    def add(self, ids: Vocabulary) -> None:
        self._parts.append(ids)
        # Joining only once the new ids match the known ones in number keeps both time and memory linear.
        if sum(map(len, self._parts)) >= 2 * len(self._parts[0]):
            self.joined()

    def joined(self) -> Vocabulary:
        if len(self._parts) > 1:
            self._parts = [Vocabulary.of(pl.concat([part.series() for part in self._parts]))]
        return self._parts[0]


def _take(rows: Rows, places: np.ndarray) -> Rows:
    return Rows._make(None if cells is None else cells[places] for cells in rows)


def _renumber(
    parsed: ParsedRows, ids: tuple[Vocabulary, Vocabulary], roles: frozenset[str], starts: list[int]
) -> tuple[Rows, int]:
    """The rows with the whole fit's numbers for ids, grouped by their range of users; and the number of items."""
    rows, (users, items), found = Rows.of(parsed, roles), ids, parsed.interactions
    user, item = users.find_once(found.users.series()), items.find_once(found.items.series())
    destination = np.searchsorted(starts, user, side="right").astype(np.min_scalar_type(len(starts)))[rows.user]
    rows = rows._replace(user=user[rows.user], item=item[rows.item])
    return _take(rows, np.argsort(destination, kind="stable")), len(items)


def _rows_of_users(grouped: tuple[Rows, int], start: int, stop: int) -> tuple[Rows, tuple[int, int]]:
    """The rows of a range of users, and the shape of its matrix."""
    rows, items = grouped
    some = _take(rows, np.arange(*np.searchsorted(rows.user, np.array([start, stop], np.int32))))
    return some._replace(user=some.user - np.int32(start)), (stop - start, items)


def _merge(pieces: list[tuple[Rows, tuple[int, int]]]) -> Pairs:
    rows, shapes = zip(*pieces, strict=True)
    return Rows._make(map(concatenate, zip(*rows, strict=True))).merged(shapes[0])
