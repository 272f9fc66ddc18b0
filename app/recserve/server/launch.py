"""The ways to run: one process that does everything, workers under a process that fits, or fits alone."""

import logging
import signal
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from recserve.api import descriptors
from recserve.api.auth.keyless import is_loopback
from recserve.errors import Conflict, Invalid
from recserve.server import logs
from recserve.server.process import FIT_GRACE_SECONDS, Server
from recserve.server.workers import Workers
from recserve.service.core import Service
from recserve.service.demo import install_demo
from recserve.settings import Settings
from recserve.store.shared_state import SharedState, WorkerField

log = logging.getLogger("recserve")

_WATCH_SECONDS = 0.05
# If the system queued megabytes for each client, one that reads slowly would seem to the send timeout to have stopped.
_UNSENT_BYTES = 256 << 10


def serve(settings: Settings) -> bool:
    """Serve until stopped. Returns False if the service could not get ready."""
    logs.configure(settings)
    descriptors.raise_limit()
    alone = settings.workers == 1
    listeners = _listen(settings)
    service = Service(settings, SharedState(0 if alone else settings.workers), serving=alone)
    address, port = listeners[0].getsockname()[:2]
    if not settings.has_keys and not is_loopback(address):
        key = service.store.generated_key()
        print(f"This server is reachable from the network and no key is set, so it made one: {key}", flush=True)
        settings = settings.model_copy(update={"api_keys": (key,)})
    host = "localhost" if settings.host in ("0.0.0.0", "::") else settings.host
    url = f"http://{f'[{host}]' if ':' in host else host}:{port}"
    log.info("listening on %s, with %s in %s", url, "a cache" if service.store.remote else "models", service.store.root)

    def announce() -> None:
        demo = install_demo(service) if settings.demo else None
        service.store.shared_state.own_fields[WorkerField.READY] = True
        print(f"recserve is ready. The API's page is {url}/docs", flush=True)
        if demo:
            header = ' -H "Authorization: Bearer $KEY"' if settings.has_keys else ""
            print(f"Try: curl{header} '{url}{demo}'", flush=True)

    if alone:
        server = Server(service, settings, announce)
        server.run(listeners)
        return not server.failed
    workers = Workers(settings, service.store.shared_state, listeners)
    try:
        with _fitting(service) as stopped:
            return workers.supervise(stopped, announce)
    finally:
        workers.join()


def work(settings: Settings) -> None:
    """Run the fits of the replicas until stopped."""
    if not settings.database_url or settings.max_running_jobs == 0:
        raise Invalid("A worker takes the replicas' RECSERVE_DATABASE_URL, and RECSERVE_MAX_RUNNING_JOBS above 0.")
    logs.configure(settings)
    descriptors.raise_limit()
    with _fitting(Service(settings, serving=False)) as stopped:
        print("recserve is ready to run fits.", flush=True)
        while not stopped.wait(_WATCH_SECONDS):
            pass


@contextmanager
def _fitting(service: Service) -> Iterator[threading.Event]:
    """Run jobs during the block. The event is set by a signal to stop."""
    stopped = threading.Event()
    for each in (signal.SIGINT, signal.SIGTERM):
        signal.signal(each, lambda *_: threading.Thread(target=stopped.set).start())
    service.start()
    try:
        yield stopped
    finally:
        service.runner.stop(FIT_GRACE_SECONDS)
        service.close()


def _listen(settings: Settings) -> list[socket.socket]:
    """A socket for each worker. The system shares connections among them evenly, which one socket would not."""
    family, many = socket.AF_INET6 if ":" in settings.host else socket.AF_INET, settings.workers > 1
    try:
        listeners = [socket.create_server((settings.host, settings.port), family=family, backlog=2048)]
        if many:
            # That one showed that the port is free, which sockets that share it would not notice.
            with listeners.pop() as probe:
                address = probe.getsockname()
            for _ in range(settings.workers):
                listeners.append(socket.create_server(address, family=family, backlog=2048, reuse_port=True))
    except OSError as error:
        raise Conflict(
            f"Cannot listen on {settings.host}:{settings.port}: {error.strerror}. See --host and --port."
        ) from None
    for listener in listeners:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with suppress(AttributeError, OSError):
            listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NOTSENT_LOWAT, _UNSENT_BYTES)
    return listeners
