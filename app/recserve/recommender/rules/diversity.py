"""Diversity by maximal marginal relevance (Carbonell and Goldstein 1998)."""

from collections.abc import Callable

import numpy as np

from recserve.errors import Invalid

MOST_RESULTS = 200


def check_diversity(n: int, diversity: float) -> None:
    if diversity and n > MOST_RESULTS:
        raise Invalid(f"With `diversity`, `n` is at most {MOST_RESULTS}. Page with `cursor`.", "too_large")


def pool_size(n: int) -> int:
    """How many of the best items a diverse list of `n` is chosen from."""
    return max(100, 5 * n)


def diversify(
    scores: np.ndarray,
    likeness: np.ndarray,
    n: int,
    diversity: float,
    leeway: float,
    take: Callable[[int], bool] | None = None,
) -> tuple[list[int], np.ndarray]:
    """Pick `n` of a pool sorted by score, and return their places in it and what each lost.

    Each pick has the best score less 2 × diversity × the pool's range of scores × its highest likeness to an
    earlier pick. Losses only grow, so the picks' lowered scores still descend. None exceeds `leeway`.
    `take` may refuse a pick.
    """
    scale = np.float32(2 * diversity * min(float(scores[0] - scores[-1]) or 1.0, leeway / 2))
    remaining, losses = scores.copy(), np.zeros_like(scores)
    picks, lost = list[int](), []
    for _ in range(len(scores)):
        if len(picks) == n:
            break
        pick = int((remaining - losses).argmax())
        remaining[pick] = -np.inf
        if take is None or take(pick):
            picks.append(pick)
            lost.append(losses[pick])
            np.maximum(losses, scale * likeness[pick], out=losses)
    return picks, np.array(lost, np.float32)
