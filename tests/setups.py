"""The ways to run recserve, so that one test can run on each."""

import secrets
from contextlib import ExitStack, contextmanager

import httpx
import pytest

from tests.servers import PATIENCE, Server, wait_for

SETUPS = ("alone", *(pytest.param(setup, marks=pytest.mark.system) for setup in ("workers", "replica")))


def remote_store(postgres):
    """The settings of an empty store on PostgreSQL and S3."""
    return {"database_url": postgres.new_database(), "artefacts": f"s3://recserve/{secrets.token_hex(4)}"}


class Worker(Server):
    """`recserve worker`."""

    subcommand = "worker"

    def start(self):
        self.launch()
        wait_for(lambda: "ready to run fits" in self.log or self.process.poll() is not None, PATIENCE)
        assert self.process.poll() is None, self.log
        return self


def scattering(server):
    """A client whose every request has a new connection, and so goes to any worker."""
    return httpx.Client(base_url=server.url, timeout=PATIENCE, limits=httpx.Limits(max_keepalive_connections=0))


@contextmanager
def running(setup, folder, request, **settings):
    """A server. The replica runs no fits: a `recserve worker` does."""
    with ExitStack() as stack:
        if setup == "replica":
            postgres, s3 = map(request.getfixturevalue, ("postgres", "s3"))
            settings |= remote_store(postgres) | {"environment": s3.environment}
            worker = stack.enter_context(Worker(folder / "worker", **settings))
            server = stack.enter_context(Server(folder / "replica", **settings | {"max_running_jobs": 0}))
            server.fitters = worker.fitters
        else:
            server = stack.enter_context(Server(folder, workers=2 if setup == "workers" else 1, **settings))
        if setup == "workers":
            server.http.close()
            server.http = scattering(server)
        yield server
