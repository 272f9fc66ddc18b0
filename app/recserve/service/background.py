"""Work that recurs in the background."""

import threading
from collections.abc import Callable, Iterable

from recserve.service.failures import Failures
from recserve.store.shared_state import SharedState

_POLL_SECONDS = 0.01
# Each may hold a connection to the database.
_MODELS_AT_ONCE = 16


class BackgroundTasks:
    """Owns a thread for each task, so that a slow one delays no other. A failure is recorded, and the task recurs."""

    def __init__(self, failures: Failures) -> None:
        self._failures, self._stopping = failures, threading.Event()

    def every(self, seconds: float, task: str, work: Callable[[], object]) -> None:
        self._start(task, work, lambda: not self._stopping.wait(seconds))

    def for_each(
        self, seconds: float, task: str, due: Callable[[], Iterable[str]], work: Callable[[str], object]
    ) -> None:
        """Run `work` for each model that is `due`, each on its own thread. A model that is still busy is skipped."""
        busy: set[str] = set()

        def run(name: str) -> None:
            with self._failures.recording(task, name):
                work(name)
            busy.discard(name)

        def start() -> None:
            for name in due():
                while len(busy) >= _MODELS_AT_ONCE:
                    if self._stopping.wait(_POLL_SECONDS):
                        return
                if name not in busy:
                    busy.add(name)
                    try:
                        threading.Thread(target=run, args=(name,), name=task, daemon=True).start()
                    except RuntimeError:
                        busy.discard(name)
                        raise

        self.every(seconds, task, start)

    def on_notification(
        self, shared_state: SharedState, topic: str, seconds: float, task: str, work: Callable[[], object]
    ) -> None:
        """Run `work` whenever the topic is notified, and after `seconds` in any case."""
        seen_token = None

        def wait() -> bool:
            nonlocal seen_token
            for _ in range(round(seconds / _POLL_SECONDS)):
                if shared_state.token(topic) != seen_token or self._stopping.wait(_POLL_SECONDS):
                    break
            seen_token = shared_state.token(topic)
            return not self._stopping.is_set()

        self._start(task, work, wait)

    def stop(self) -> None:
        self._stopping.set()

    def _start(self, task: str, work: Callable[[], object], wait: Callable[[], bool]) -> None:
        def repeat() -> None:
            while wait():
                with self._failures.recording(task):
                    work()

        threading.Thread(target=repeat, name=task, daemon=True).start()
