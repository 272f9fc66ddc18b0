"""Fitting the encoder to a source, whose features stay with the crew."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import accumulate

import numpy as np

from recserve.data.cells import listed
from recserve.data.features.choice import choose_columns
from recserve.data.features.columns import Column, gather
from recserve.data.features.encoder import Encoder, Scale
from recserve.data.features.fit import settle_encoder
from recserve.data.features.statistics import describe
from recserve.data.features.tall import Tall
from recserve.data.parquet_runs import RunsTable
from recserve.data.sources import Source
from recserve.errors import Invalid
from recserve.kernels.progress import Progress
from recserve.schemas.base import TableRequest


def encode_source(
    source: Source, request: TableRequest, scale: Scale, taken: Collection[str | None], progress: Progress
) -> tuple[Encoder, Tall]:
    """The encoder that `fit_encoder` would fit to the same rows, and the scaled features."""
    others = [name for name in taken if name is not None]
    columns, texts = choose_columns(source, request, others)
    if texts:
        raise Invalid(
            f"Text, as in {listed(texts)}, cannot be fitted from `source`. Name columns of numbers, times or "
            "categories in `feature_columns` and none in `text_columns`, or send the rows as `data`."
        )
    crew, width = source.crew, sum(column.width for column in columns)
    tables = source.partitions(width)
    bounds = list(accumulate((table.rows for table in tables), initial=0))
    raw = Tall(crew, crew.keep(_gathered, [(table, columns) for table in tables]), bounds, width)
    statistics, empty = describe(raw, progress.part(0.1, 1))
    encoder, kept = settle_encoder(Encoder(tuple(columns), statistics, scale, [], []), empty, source, request, others)
    scaled = crew.keep(_scaled, [(part, kept, encoder, table) for part, table in zip(raw.parts, tables, strict=True)])
    return encoder, replace(raw, parts=scaled, width=len(kept))


def _gathered(table: RunsTable, columns: Sequence[Column]) -> np.ndarray:
    names = [column.name for column in columns]
    return gather(table.with_cells(names), columns, names)


def _scaled(raw: np.ndarray, kept: np.ndarray, encoder: Encoder, table: RunsTable) -> np.ndarray:
    return encoder.scaled(encoder.filled(raw.take(kept, axis=1), table))
