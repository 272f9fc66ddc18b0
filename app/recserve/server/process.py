"""One process that answers requests: warm up, serve, and stop without losing anything."""

import asyncio
import gc
import logging
import socket
import sys
import threading
from collections.abc import Callable
from functools import partial

import uvicorn

from recserve.api.app import create_app
from recserve.api.auth.authenticator import Authenticator
from recserve.server.protocol import Protocol
from recserve.service.core import Service
from recserve.settings import Settings

log = logging.getLogger("recserve")

# Together they stay under the ten seconds that Docker allows a container to stop in.
FIT_GRACE_SECONDS = 5
_REQUEST_GRACE_SECONDS = 3
# A request releases the GIL dozens of times. Beside a busy thread it waits this long each time, and by default 5 ms.
_GIL_SWITCH_SECONDS = 0.0005


class Server(uvicorn.Server):
    """Runs the application for one `Service`, which it starts on a thread and closes at shutdown."""

    def __init__(self, service: Service, keys: Settings, on_ready: Callable[[], None]) -> None:
        """`keys` are the settings with any generated key. `on_ready` is called on a thread, after the warm-up."""
        super().__init__(
            uvicorn.Config(
                create_app(service, Authenticator(keys, service)),
                log_config=None,
                access_log=False,
                server_header=False,
                proxy_headers=False,
                lifespan="off",
                http=partial(Protocol, send_timeout=service.settings.send_timeout_seconds),  # type: ignore[arg-type]
                ws="none",
                timeout_keep_alive=75,
                timeout_graceful_shutdown=_REQUEST_GRACE_SECONDS,
            )
        )
        self._service, self._on_ready = service, on_ready
        self.failed = False

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        sys.setswitchinterval(_GIL_SWITCH_SECONDS)
        await super().startup(sockets)
        threading.Thread(target=self._get_ready, name="start", daemon=True).start()

    def _get_ready(self) -> None:
        try:
            self._service.start()
            # What is loaded by now stays, and a collection that skips it is too short to hold up a query.
            gc.freeze()
            self._on_ready()
        except Exception:
            if not self.should_exit:
                log.exception("could not start")
                self.failed = self.should_exit = True

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        await asyncio.to_thread(self._service.runner.stop, FIT_GRACE_SECONDS)
        await super().shutdown(sockets)
        self._service.close()
