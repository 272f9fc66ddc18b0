"""While a fit's worker runs one trial of a search, other workers run those that are likely to come next."""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

from distributed import Future, get_worker

from recserve.cluster.crew import DaskCrew, connect
from recserve.errors import Unavailable
from recserve.kernels.progress import SILENT, Progress

# A shorter trial is done before its data has reached another worker.
_LEAST_SECONDS = 0.15
_PATIENCE_SECONDS = 5


@contextmanager
def lookahead(prepare: str, work: Callable[[Any, Progress], Any]) -> Iterator[Callable[..., Any]]:
    """As `Progress.lookahead` describes it."""
    with ExitStack() as stack:
        yield _Lookahead(prepare, work, stack).run


class _Lookahead:
    """It never waits for a guess that is not under way, so busy or lost workers hold nothing up."""

    def __init__(self, prepare: str, work: Callable[[Any, Progress], Any], stack: ExitStack) -> None:
        self._prepare, self._work, self._stack = prepare, work, stack
        self._worker = get_worker()
        self._crew: DaskCrew | None = None
        self._shared: Future | None = None
        self._guesses: dict[str, Future] = {}
        self._is_worth_it = False

    def run(self, call: Any, likely: Callable[[], list[Any]], progress: Progress) -> Any:
        if self._crew and (guess := self._guesses.pop(repr(call), None)):
            # A refusal may be that worker's alone, as for lack of memory.
            if (parcel := self._crew.if_under_way(guess, progress)) and not parcel.refusal:
                return parcel.value
            del guess
        if self._is_worth_it:
            with suppress(Unavailable):
                self._guess([each for each in likely() if each != call])
        started = time.monotonic()
        result = self._work(call, progress)
        self._is_worth_it |= time.monotonic() - started > _LEAST_SECONDS
        return result

    def _guess(self, calls: list[Any]) -> None:
        """Dropping an earlier guess stops it."""
        if self._crew is None:
            joining = connect(self._worker.scheduler.address, _PATIENCE_SECONDS, self._prepare, SILENT)
            self._crew = self._stack.enter_context(joining)
        others = [address for address in self._crew.workers if address != self._worker.address]
        if others and calls:
            self._shared = self._shared or self._crew.share(self._work, others[0])
        self._guesses = {
            repr(call): self._guesses.get(repr(call))
            or self._crew.submit(_trial, (self._shared, call, SILENT), address)
            for call, address in zip(calls, others, strict=False)
        }


def _trial(work: Callable[[Any, Progress], Any], call: Any, progress: Progress) -> Any:
    progress.advance(0)
    return work(call, progress)
