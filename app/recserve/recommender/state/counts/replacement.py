"""Building a replacement on a thread of its own, while the original goes on taking writes."""

from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Generic, TypeVar

T = TypeVar("T")


class Replacement(Generic[T]):
    """One writer at a time may call it. A write takes a value and returns the next."""

    def __init__(self, build: Callable[[], T]) -> None:
        self._writes = deque[Callable[[T], T]]()
        executor = ThreadPoolExecutor(1, "replacement")
        self._built = executor.submit(lambda: self._caught_up(build()))
        executor.shutdown(wait=False)

    def done(self) -> bool:
        return self._built.done()

    def record(self, write: Callable[[T], T]) -> None:
        """A write to the original, to be repeated on the replacement."""
        self._writes.append(write)

    def result(self) -> T:
        """The replacement after all recorded writes. It waits for the thread, which has by then repeated most."""
        return self._caught_up(self._built.result())

    def _caught_up(self, value: T) -> T:
        while self._writes:
            value = self._writes.popleft()(value)
        return value
