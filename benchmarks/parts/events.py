"""Durable events against a bare SQLite insert of the same rows, which are already in memory.

Both sync each batch. To leave out duplicates, as recserve does, SQLite needs a unique index; it runs with and without.
"""

import itertools
import re
import selectors
import socket
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing
from functools import partial

import orjson
import polars as pl

from benchmarks import unraced
from benchmarks.calls import Model
from benchmarks.harness import COMPLETE, Bench, Entrant, Race
from benchmarks.inputs.interactions import generate

SIZES = (10**4, 10**6)
CONNECTIONS = 64
PEERS = {"bare SQLite": "", "bare SQLite with a unique index": ", UNIQUE (user, item, timestamp)"}
_runs = itertools.count()


def _events(rows: int) -> pl.DataFrame:
    return generate(rows).with_columns(pl.col("user", "item").cast(pl.String))


def batches(bench: Bench) -> Iterator[Race]:
    model, events = Model(bench, "recommender", "events"), _events(min(bench.rows, 200_000))
    for work, rows, size, connections in (
        (f"one a request, {CONNECTIONS} connections", events.head(len(events) // 40), 1, CONNECTIONS),
        ("1,000 a request", events, 1000, 1),
    ):
        bodies = [orjson.dumps({"data": batch.to_dicts()}) for batch in rows.iter_slices(size)]
        yield _race(model, work, rows, size, partial(post_all, bench.port, f"{model.path}/events", bodies, connections))


def one_file(bench: Bench) -> Iterator[Race]:
    model, events = Model(bench, "recommender", "events"), _events(bench.rows)
    events.write_csv(file := bench.scratch / "events.csv")
    yield _race(model, "one file", events, len(events), model.call("add_events", file))
    count = min(len(events), 100_000)
    yield unraced.export("events", model.call("events", limit=count), count)


def _race(model: Model, work: str, events: pl.DataFrame, size: int, send: Callable[[], object]) -> Race:
    bench, rows = model.bench, [batch.rows() for batch in events.iter_slices(size)]

    def bare(constraint: str) -> int:
        with closing(sqlite3.connect(bench.scratch / f"events-{next(_runs)}.sqlite")) as database:
            database.executescript(
                "PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; PRAGMA cache_size=-262144;"
                f"CREATE TABLE events (user, item, rating, timestamp{constraint})"
            )
            for batch in rows:
                database.executemany("INSERT OR IGNORE INTO events VALUES (?, ?, ?, ?)", batch)
                database.commit()
            return database.total_changes

    def ours_stored(answer: object) -> float:
        return bench.get(f"/v1/models/{model.name}")["state"]["events"] / len(events)

    return Race(
        f"{len(events):,} durable events, {work}",
        COMPLETE,
        Entrant(send, ours_stored, before=model.empty),
        {name: Entrant(partial(bare, index), lambda stored: stored / len(events)) for name, index in PEERS.items()},
        goal=0.5,
        count=len(events),
    )


def _is_whole(answer: bytearray) -> bool:
    head, found, body = answer.partition(b"\r\n\r\n")
    return bool(found) and len(body) >= int(re.search(rb"(?i)content-length: (\d+)", head)[1])


def post_all(port: int, path: str, bodies: Sequence[bytes], connections: int) -> None:
    """Each connection sends its next body once its last is answered. An HTTP library would be the bottleneck."""
    head = b"POST %b HTTP/1.1\r\nhost: localhost\r\ncontent-type: application/json\r\ncontent-length: %d\r\n\r\n"
    requests = (head % (path.encode(), len(body)) + body for body in bodies)
    with ExitStack() as stack, selectors.DefaultSelector() as selector:
        for request in itertools.islice(requests, connections):
            connection = stack.enter_context(socket.create_connection(("127.0.0.1", port)))
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            connection.sendall(request)
            selector.register(connection, selectors.EVENT_READ, (connection, bytearray()))
        while selector.get_map():
            for key, _ in selector.select():
                connection, answer = key.data
                answer += (received := connection.recv(1 << 16))
                if not received or not answer.startswith(b"HTTP/1.1 200"):
                    raise RuntimeError(f"{path}: {answer.decode()}")
                if _is_whole(answer):
                    answer.clear()
                    if following := next(requests, None):
                        connection.sendall(following)
                    else:
                        selector.unregister(connection)


GROUPS = (batches, one_file)
