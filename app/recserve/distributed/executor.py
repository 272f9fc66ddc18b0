"""The interface through which a fit runs functions on its partitions."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np

from recserve.kernels.progress import SILENT, Progress

Result = TypeVar("Result")

Handle = Any
"""A reference to a value on a worker. Anywhere in the arguments of a later call, it is replaced by that value."""

Calls = Iterable[tuple[Any, ...]]
"""A tuple of arguments for each call. The nth call of every list runs on the same worker, so partitions stay put."""


class Executor:
    """Runs every call at once in this process, where a handle is the value itself. `DaskExecutor` uses a cluster.

    A call may run again when a worker is lost, so it must not change a value that it got by a handle.
    """

    is_local = True

    def persist(self, function: Callable[..., Any], calls: Calls, worker: int | None = None) -> list[Handle]:
        """Run the calls and leave each result on its worker. With `worker`, they all run on the one of that number."""
        return [function(*arguments) for arguments in calls]

    def map(self, function: Callable[..., Result], calls: Calls, progress: Progress = SILENT) -> Iterator[Result]:
        """Run the calls and fetch their results, in order."""
        calls = list(calls)
        for done, arguments in enumerate(calls):
            progress.advance(done / len(calls))
            yield function(*arguments)

    def broadcast(self, value: Any) -> Handle:
        """Send once a value that many calls need."""
        return value

    def run(self, function: Callable[..., Result], *arguments: Any, progress: Progress) -> Result:
        """The result of one call on any worker. The function takes `progress` as its last argument."""
        return function(*arguments, progress)

    def shuffle(
        self, parts: Sequence[Handle], bounds: Sequence[int], split: Callable[..., Any], join: Callable[..., Any]
    ) -> list[Handle]:
        """Repartition: for each range between two `bounds`, `join` the list of every `split(part, start, stop)`."""
        ranges = list(pairwise(bounds))
        pieces = [self.persist(split, [(part, *each) for each in ranges], worker=at) for at, part in enumerate(parts)]
        return self.persist(join, [(list(same_range),) for same_range in zip(*pieces, strict=True)])


def balanced_bounds(sizes: np.ndarray, parts: int) -> list[int]:
    """The bounds that cut a sequence of `sizes` into at most `parts` ranges, none empty, with about equal sums."""
    running = np.cumsum(sizes)
    inner = np.searchsorted(running, np.arange(1, parts) * (running[-1] / parts), side="right")
    return np.unique([0, *inner, len(sizes)]).tolist()
