"""Who holds the partitions of a fit and works on them: this process, or the workers of a cluster."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np

from recserve.kernels.progress import SILENT, Progress

Result = TypeVar("Result")

Held = Any
"""A value that the crew holds. It means something only among the arguments of later work, at any depth."""


class Crew:
    """This one does everything here and at once. `recserve.cluster` has the other.

    Work is a module's function. It may run again when a worker is lost, so it must not change what is held.
    Each of `calls` is a tuple of arguments, and the nth call of every list runs on the same worker.
    """

    is_here = True

    def keep(self, work: Callable[..., Any], calls: Iterable[tuple[Any, ...]], on: int | None = None) -> list[Held]:
        """Leave each result where it is made. With `on`, all calls run where the call of that number would."""
        return [work(*arguments) for arguments in calls]

    def ask(
        self, work: Callable[..., Result], calls: Iterable[tuple[Any, ...]], progress: Progress = SILENT
    ) -> Iterator[Result]:
        """Bring each result here, in order."""
        calls = list(calls)
        for done, arguments in enumerate(calls):
            progress.advance(done / len(calls))
            yield work(*arguments)

    def share(self, value: Any) -> Held:
        """Hand over once what many calls need."""
        return value

    def run(self, work: Callable[..., Result], *arguments: Any, progress: Progress) -> Result:
        """The result of one call, which takes `progress` as its last argument."""
        (result,) = self.ask(work, [(*arguments, progress)], progress)
        return result

    def regroup(
        self, parts: Sequence[Held], bounds: Sequence[int], cut: Callable[..., Any], join: Callable[..., Any]
    ) -> list[Held]:
        """For each run between two `bounds`, `join` the list of `cut(part, start, stop)` of all parts."""
        runs = list(pairwise(bounds))
        cuts = [self.keep(cut, [(part, *run) for run in runs], on=number) for number, part in enumerate(parts)]
        return self.keep(join, [(list(same_run),) for same_run in zip(*cuts, strict=True)])


HERE = Crew()


def even_bounds(sizes: np.ndarray, parts: int) -> list[int]:
    """Cut a sequence of `sizes` into at most that many runs, none empty, with about equal sums."""
    if parts == 1:
        return [0, len(sizes)]
    running = np.cumsum(sizes)
    inner = np.searchsorted(running, np.arange(1, parts) * (running[-1] / parts), side="right")
    return np.unique([0, *inner, len(sizes)]).tolist()
