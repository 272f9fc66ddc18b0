"""What the service costs to run: starting it, starting the command line, and queries during a fit."""

import subprocess
import sys
from collections.abc import Iterator

import psutil

from benchmarks.calls import Model
from benchmarks.harness import Bench, Row, best_of, new_server
from benchmarks.inputs import interactions
from benchmarks.load import load
from benchmarks.report import cost, figure, mebibytes
from tests import fits
from tests.servers import ok, wait_for

SIZES = (10**7,)
ALS = {"task": "ranking", "factors": 64, "regularization": 50, "confidence": 4, "max_iter": 5}
NUMERIC = {"numba", "numpy", "pandas", "polars", "scipy"}


def python(*words: str) -> str:
    """What it writes to standard error."""
    return subprocess.run([sys.executable, *words], check=True, capture_output=True, text=True).stderr


def start_up(bench: Bench) -> Iterator[Row]:
    bare = best_of(3, lambda: python("-c", "import fastapi, scipy.linalg, scipy.sparse, numba"))
    most = max(min(bench.rows // 5000, 2000), 101)
    with new_server(bench.scratch / "models") as server:
        for stored in range(100), range(100, most):
            for mark in stored:
                ok(fits.fit(server.http, f"m{mark}", mark))
            taken = min(server.stop() or best_of(1, server.start) for _ in range(2))
            measured = f"{figure(taken)} s, {taken / bare:.1f}× importing FastAPI, SciPy and numba"
            yield cost(f"Start to `/ready`, {stored.stop:,} stored models", measured, "3×", taken <= 3 * bare)
        for mark in range(most):
            ok(fits.ask(server.http, f"m{mark}"))
        process = psutil.Process(server.process.pid)
        measured = f"{mebibytes(process.memory_info().rss)} MiB, {process.num_fds()} descriptors"
        yield cost(f"The server after querying {most:,} small models", measured, "")


def imports(bench: Bench) -> Iterator[Row]:
    for name, words in (
        ("`recserve --help`", ("-m", "recserve", "--help")),
        ("Importing the client", ("-c", "from recserve import Client")),
    ):
        modules = {line.rpartition("|")[2].strip() for line in python("-X", "importtime", *words).splitlines()}
        seconds, loaded = best_of(3, lambda words=words: python(*words)), sorted(modules & NUMERIC)
        measured = f"{figure(seconds)} s; loads {', '.join(loaded) or 'none of the numeric stack'}"
        yield cost(name, measured, "none of it", not loaded)


def during_a_fit(bench: Bench) -> Iterator[Row]:
    pairs, model = interactions.generate(bench.rows).select("user", "item"), Model(bench, "lfm", "asked")
    pairs.write_csv(large := bench.scratch / "large.csv")
    (known := pairs.head(500_000)).write_csv(small := bench.scratch / "small.csv")
    model.call("fit", small, **ALS)()
    requests = [f"{model.path}/recommend?user={user}" for user in known["user"].unique().head(1000)]
    _, idle = (load(bench.port, requests, connections=4, seconds=seconds).p99 for seconds in (1, 3))
    with large.open("rb") as file:
        endless = ALS | {"max_iter": 10**6, "tolerance": 0}
        started = bench.http.put("/v1/lfm/large", files={"data": file}, data=endless, headers=fits.ASYNC)
    job = started.raise_for_status().headers["location"]
    wait_for(lambda: bench.get(job)["state"] != "queued")
    busy = load(bench.port, requests, connections=4, seconds=5).p99
    if (state := bench.get(job)["state"]) != "running":
        raise RuntimeError(f"The fit did not outlast the load: it {state}.")
    ok(bench.http.delete(job))
    measured = f"{figure(1000 * busy)} ms, {busy / idle:.1f}× idle"
    yield cost(f"Query p99 during a fit of {bench.rows:,} pairs", measured, "3×", busy <= 3 * idle)


GROUPS = (start_up, imports, during_a_fit)
