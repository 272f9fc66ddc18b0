"""Keeping a server's fits in the queue, at no cost in processor time."""

import secrets
from contextlib import contextmanager

from tests.servers import ok, wait_for
from tests.shop import FLOWERS


@contextmanager
def held_fits(server):
    """The server must have `max_running_jobs=1`. A fit in a suspended process takes that place until the block ends."""
    for fitter in wait_for(server.fitters):
        fitter.suspend()
    path, headers = f"/v1/knn/holding-{secrets.token_hex(4)}", {"Prefer": "respond-async"}
    job = ok(server.http.put(path, json={"data": FLOWERS}, headers=headers))["id"]
    try:
        yield
    finally:
        for fitter in server.fitters():
            fitter.resume()
        ok(server.http.delete(f"/v1/jobs/{job}"))
