"""Fitting the encoder."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np
from scipy.sparse import csr_array

from recserve.data.features.columns import gather, join_texts
from recserve.data.features.encoder import LARGEST, Encoder, Scale
from recserve.data.features.kernels import fill_empty, rescale
from recserve.data.features.logarithms import LogColumns, choose_logarithms, take_logarithms
from recserve.data.features.selection import CONSTANT, choose_columns, note_left_out
from recserve.data.features.statistics import describe, sample_rows
from recserve.data.messages import counted, listed
from recserve.data.table.base import Table
from recserve.data.text.vectorizer import TextVectorizer
from recserve.data.text.vectorizer import warm as warm_vectorizer
from recserve.errors import Invalid
from recserve.kernels.progress import SILENT, Progress
from recserve.schemas.base import TableRequest


@dataclass(frozen=True)
class Encoded:
    """A fitted encoder, and the features of the table that it was fitted on."""

    encoder: Encoder
    matrix: np.ndarray
    """[rows, features] in the data's own units, as `encoder.read` gives it. It may have no features."""
    text: csr_array | None
    """float32[rows, terms] with rows of length 1, as `encoder.read_text` gives it."""


def fit_encoder(
    table: Table,
    request: TableRequest,
    scale: Scale,
    taken: Collection[str | None] = (),
    progress: Progress = SILENT,
    narrow: bool = False,
    log_columns: LogColumns = (),
) -> Encoded:
    """Choose and read the features. `taken` are the id and target columns. What was done is added to `table.notes`.

    With `narrow`, features that all came as float32 stay so.
    """
    others = [name for name in taken if name is not None]
    columns, texts = choose_columns(table, request, others)
    progress.need(8 * table.rows * sum(column.width for column in columns), "the features")
    matrix = gather(table, columns, [column.name for column in columns], narrow)
    if log_columns:
        columns = choose_logarithms(table, columns, matrix[sample_rows(len(matrix))], log_columns)
        matrix = take_logarithms(matrix, columns)
    progress.advance(0.1)
    statistics, empty = describe(matrix)
    encoder, kept = settle_encoder(Encoder(tuple(columns), statistics, scale, [], texts), empty, table, request, others)
    if len(kept) < matrix.shape[1]:
        matrix = matrix.take(kept, axis=1)
    if empty[kept].any() or np.any(np.maximum(statistics.high, -statistics.low)[kept] > LARGEST):
        encoder.filled(matrix, table)
    vectorizer, text = TextVectorizer.fit(join_texts(table, texts), progress.part(0.2, 1)) if texts else (None, None)
    if text is not None and not (text.nnz or encoder.columns):
        raise Invalid(f"text_columns: there are no words in {listed(texts)} but stop words. Name other columns.")
    return Encoded(replace(encoder, vectorizer=vectorizer), matrix, text)


def settle_encoder(
    draft: Encoder, empty: np.ndarray, table: Table, request: TableRequest, taken: list[str]
) -> tuple[Encoder, np.ndarray]:
    """The finished encoder, without constant columns, and which of the draft's features it keeps.

    `empty` counts the empty cells of each.
    """
    if not draft.text_columns and (empty == table.rows).all():
        raise Invalid("data: every cell of the features is empty. Send rows that hold values.")
    encoder, kept = draft, np.arange(len(empty))
    if table.named and request.feature_columns is None:
        encoder, kept = _without_constants(draft, table)
    if (empty := empty[kept]).any():
        names = [encoder.columns[at].name for at in np.unique(encoder.owners[empty > 0])]
        table.note(f"filled {counted(int(empty.sum()), 'empty cell')} with the median of the column: {listed(names)}")
    numbers, times = ([one.name for one in draft.columns if one.kind == kind] for kind in ("number", "time"))
    layouts, conventions = _layouts(encoder, table, request, taken), table.conventions(numbers, times)
    return replace(encoder, layouts=layouts, conventions=conventions), kept


def _without_constants(encoder: Encoder, table: Table) -> tuple[Encoder, np.ndarray]:
    """The encoder of the columns that vary, unless nothing would be left, and the features that it keeps."""
    found, owners = encoder.statistics, encoder.owners
    varies = np.bincount(owners, found.high > found.low, len(encoder.columns)) > 0
    if not (varies.any() or encoder.text_columns):
        return encoder, np.arange(len(owners))
    note_left_out(table, [encoder.columns[at].name for at in np.flatnonzero(~varies)], CONSTANT)
    kept = np.flatnonzero(varies[owners])
    return replace(encoder, columns=tuple(compress(encoder.columns, varies)), statistics=found.take(kept)), kept


def _layouts(encoder: Encoder, table: Table, request: TableRequest, taken: list[str]) -> list[list[str]]:
    """A row without names has the features alone, or the fitted table's columns, with or without the id and target."""
    used = [column.name for column in encoder.columns] + encoder.text_columns
    if request.feature_columns is None:
        wanted = set(used)
        used = [name for name in table.columns if name in wanted]
    omissions = [taken, *([name] for name in reversed(taken)), []]
    layouts = [used, *([name for name in table.columns if name not in omitted] for omitted in omissions)]
    by_width = {len(names): names for names in reversed(layouts) if set(used) <= set(names)}
    return [by_width[width] for width in sorted(by_width)]


def warm() -> None:
    """Compile the encoder's kernels and the tokenizer's."""
    matrix, ones = np.ones((1, 1)), np.ones(1)
    for each in (matrix, matrix.astype(np.float32)):
        describe(each)
        fill_empty(each, ones, LARGEST)
    rescale(matrix, ones, ones)
    warm_vectorizer()
