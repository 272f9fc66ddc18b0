"""Amounts in any unit on one scale, so that a product sold by the millilitre cannot take over a model."""

import numpy as np


def typical(values: np.ndarray, otherwise: float = 1.0) -> float:
    """The median of the positive values."""
    positive = values[(values > 0) & np.isfinite(values)]
    return float(np.median(positive.astype(np.float64, copy=False)) if len(positive) else otherwise)


def damped(amounts: np.ndarray, most: float) -> np.ndarray:
    """log2(1 + amount), and at most `most`. Amounts are in typical ones, so a typical one counts 1."""
    return np.minimum(np.log2(1 + amounts), most)
