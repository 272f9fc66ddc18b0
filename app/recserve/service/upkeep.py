"""Work that recurs in the background."""

import logging
import threading
from collections.abc import Callable

from recserve.errors import Unavailable
from recserve.store.host import Host

log = logging.getLogger("recserve")

_GLANCE_SECONDS = 0.01


class Upkeep:
    """Each piece of work has a thread, so that a slow one delays no other. One that fails is tried at its next turn."""

    def __init__(self) -> None:
        self._stopping = threading.Event()

    def every(self, seconds: float, work: Callable[[], object]) -> None:
        self._start(work, lambda: not self._stopping.wait(seconds))

    def on_news(self, host: Host, topic: str, work: Callable[[], object], seconds: float) -> None:
        """Whenever the topic is rung, and after `seconds` in any case."""
        heard = None

        def wait() -> bool:
            nonlocal heard
            for _ in range(round(seconds / _GLANCE_SECONDS)):
                if host.token(topic) != heard or self._stopping.wait(_GLANCE_SECONDS):
                    break
            heard = host.token(topic)
            return not self._stopping.is_set()

        self._start(work, wait)

    def stop(self) -> None:
        self._stopping.set()

    def _start(self, work: Callable[[], object], wait: Callable[[], bool]) -> None:
        def repeat() -> None:
            while wait():
                try:
                    work()
                except Unavailable:
                    pass
                except Exception as failure:
                    log.warning("%s failed: %r", work.__qualname__, failure)

        threading.Thread(target=repeat, name=work.__name__, daemon=True).start()
