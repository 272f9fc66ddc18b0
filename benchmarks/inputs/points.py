"""Generated points, for kNN and k-means."""

from pathlib import Path

import numpy as np
import polars as pl


def centres(columns: int, k: int, spread: float) -> np.ndarray:
    return spread * np.random.default_rng(1).standard_normal((k, columns), np.float32)


def blobs(rows: int, columns: int, k: int, spread: float) -> np.ndarray:
    """Overlapping clusters, of which the n-th largest has 1/√n of the rows of the largest."""
    random, shares = np.random.default_rng(0), np.arange(1, k + 1) ** -0.5
    points = random.standard_normal((rows, columns), np.float32)
    points += centres(columns, k, spread)[random.choice(k, rows, p=shares / shares.sum())]
    return points


def written(points: np.ndarray, file: Path, **more: np.ndarray) -> Path:
    pl.DataFrame(points, orient="row").with_columns(**more).write_parquet(file)
    return file


def read(file: Path | bytes) -> np.ndarray:
    return pl.read_parquet(file).to_numpy(order="c", writable=True)
