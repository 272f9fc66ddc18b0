"""A recommender with no model: live counts of what is popular, of what came next, and of the user's own purchases."""

from collections import Counter, defaultdict
from itertools import product, starmap
from typing import NamedTuple

import numpy as np

HALF_LIVES = (300, 1000, 3000, 10_000, 30_000)


class Settings(NamedTuple):
    half_life: float
    """Of popularity, in events."""
    next_weight: float
    own_weight: float


def settings_grid(repeats: bool) -> list[Settings]:
    return [*starmap(Settings, product(HALF_LIVES, (0, 0.03, 0.1, 0.3, 1, 3), (3e-4, 1e-3, 1e-2) if repeats else [0]))]


class Counters:
    """Owns the counts of the events that it was told of, in the order that they came. Items are numbered from 0."""

    def __init__(self, items: int, half_lives: tuple[float, ...]) -> None:
        self._popular = {half_life: np.zeros(items) for half_life in half_lives}
        self._next: dict[int, Counter[int]] = defaultdict(Counter)
        self.histories: dict[str, list[int]] = defaultdict(list)

    def add(self, users: list[str], items: list[int]) -> None:
        for half_life, counts in self._popular.items():
            counts *= 0.5 ** (len(items) / half_life)
            np.add.at(counts, np.array(items, int), 0.5 ** (np.arange(len(items))[::-1] / half_life))
        for user, item in zip(users, items, strict=True):
            for earlier in self.histories[user][-3:]:
                self._next[earlier][item] += 1
            self.histories[user].append(item)

    def lists(self, user: str, repeats: bool, grid: list[Settings]) -> list[np.ndarray]:
        """The user's ten best items under each of the settings."""
        history, size = self.histories[user], len(self._popular[grid[0].half_life])
        came_next, own = np.zeros(size), np.bincount(history, minlength=size)
        for steps, earlier in enumerate(history[:-4:-1]):
            followers = self._next[earlier]
            came_next[list(followers)] += 0.5**steps * np.array(list(followers.values())) / (followers.total() + 10)
        found = []
        for half_life, next_weight, own_weight in grid:
            popular = self._popular[half_life]
            scores = popular / popular.sum() + next_weight * came_next + own_weight * own
            if not repeats:
                scores[history] = -np.inf
            best = np.argpartition(-scores, 10)[:10]
            found.append(best[np.argsort(-scores[best])])
        return found
