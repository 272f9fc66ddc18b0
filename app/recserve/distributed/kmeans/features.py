"""Fitting the encoder to a source, whose features stay on the workers."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import accumulate

import numpy as np

from recserve.data.features.columns import Column, gather
from recserve.data.features.encoder import Encoder, Scale
from recserve.data.features.fit import settle_encoder
from recserve.data.features.logarithms import LogColumns, choose_logarithms, take_logarithms
from recserve.data.features.selection import choose_columns
from recserve.data.features.statistics import (
    Statistics,
    block_sums,
    combine_sums,
    known_values,
    sample_quartiles,
    sample_rows,
)
from recserve.data.messages import listed
from recserve.distributed.kmeans.matrix import PartitionedMatrix
from recserve.distributed.source.parquet import ParquetTable
from recserve.distributed.source.table import Source
from recserve.errors import Invalid
from recserve.kernels.progress import Progress
from recserve.schemas.base import TableRequest


def encode_source(
    source: Source,
    request: TableRequest,
    scale: Scale,
    taken: Collection[str | None],
    progress: Progress,
    log_columns: LogColumns,
) -> tuple[Encoder, PartitionedMatrix]:
    """The encoder that `fit_encoder` would fit to the same rows, and the scaled features."""
    others = [name for name in taken if name is not None]
    columns, texts = choose_columns(source, request, others)
    if texts:
        raise Invalid(
            f"Text, as in {listed(texts)}, cannot be fitted from `source`. Name columns of numbers, times or "
            "categories in `feature_columns` and none in `text_columns`, or send the rows as `data`."
        )
    executor, width = source.executor, sum(column.width for column in columns)
    tables = source.partitions(width)
    starts = list(accumulate((table.rows for table in tables), initial=0))
    raw = PartitionedMatrix(
        executor, executor.persist(_gathered, [(table, columns) for table in tables]), starts, width
    )
    if log_columns:
        columns = choose_logarithms(source, columns, raw.take(sample_rows(len(raw))).values, log_columns)
    if any(column.log_unit for column in columns):
        raw = replace(raw, parts=executor.persist(_logged, [(part, columns) for part in raw.parts]))
    statistics, empty = _describe(raw, progress.part(0.1, 1))
    encoder, kept = settle_encoder(Encoder(tuple(columns), statistics, scale, [], []), empty, source, request, others)
    calls = [(part, kept, encoder, table) for part, table in zip(raw.parts, tables, strict=True)]
    return encoder, replace(raw, parts=executor.persist(_scaled, calls), width=len(kept))


def _describe(matrix: PartitionedMatrix, progress: Progress) -> tuple[Statistics, np.ndarray]:
    """As `statistics.describe`, with the sums taken on the workers."""
    sample = matrix.take(sample_rows(len(matrix))).values
    quartiles = sample_quartiles(sample, lambda column: np.concatenate(list(matrix.map(known_values, column))))
    blocks = [block for part in matrix.map(block_sums, quartiles[1], progress=progress) for block in part]
    return combine_sums(blocks, quartiles, len(matrix))


def _gathered(table: ParquetTable, columns: Sequence[Column]) -> np.ndarray:
    names = [column.name for column in columns]
    return gather(table.with_cells(names), columns, names)


def _logged(raw: np.ndarray, columns: Sequence[Column]) -> np.ndarray:
    return take_logarithms(raw.copy(), columns)


def _scaled(raw: np.ndarray, kept: np.ndarray, encoder: Encoder, table: ParquetTable) -> np.ndarray:
    return encoder.scaled(encoder.filled(raw.take(kept, axis=1), table))
