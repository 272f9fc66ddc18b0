"""kill -9 at random moments: what was acknowledged is there, whole, and nothing else is."""

import itertools
import random
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx

from tests.fits import answering, fit, leftovers, versions
from tests.servers import Server, ok, wait_for
from tests.services import gone

KEPT = 2
# Versions are in the order in which they were last live, which is the order in which they are pruned.
EMPTY = {"marks": {}, "live": None, "last": 0}


class Writer:
    """Changes one model at random, and knows the one or two states that it may be in."""

    def __init__(self, name, seed):
        self.name, self.random, self.marks = name, random.Random(seed), itertools.count(seed * 1_000_000)
        self.state = self.pending = EMPTY
        self.fitted = threading.Event()

    def next_step(self, http):
        marks, live, last = self.state["marks"], self.state["live"], self.state["last"]
        others, model = [number for number in marks if number != live], f"/v1/models/{self.name}"
        kind = self.random.choices(
            ["fit", "activate", "trim", "delete"], [5, 3 * bool(others), bool(others), bool(marks)]
        )[0]
        if kind == "fit":
            mark, rows = next(self.marks), self.random.choice([4, 4, 3000])
            kept = {number: marks[number] for number in list(marks)[-KEPT:]}
            return (
                kind,
                {"marks": kept | {last + 1: mark}, "live": last + 1, "last": last + 1},
                lambda: fit(http, self.name, mark, rows),
            )
        if kind == "delete":
            return kind, EMPTY, lambda: http.delete(model)
        chosen = self.random.choice(others)
        rest = {number: mark for number, mark in marks.items() if number != chosen}
        if kind == "activate":
            return (
                kind,
                self.state | {"live": chosen, "marks": rest | {chosen: marks[chosen]}},
                lambda: http.post(f"{model}/activate", json={"version": chosen}),
            )
        return kind, self.state | {"marks": rest}, lambda: http.delete(f"{model}/versions/{chosen}")

    def write_until_killed(self, http):
        while True:
            kind, self.pending, send = self.next_step(http)
            try:
                ok(send())
            except httpx.TransportError:
                return kind
            self.state = self.pending
            if kind == "fit":
                self.fitted.set()

    def check(self, http):
        model, marks, live = f"/v1/models/{self.name}", {}, None
        if http.get(model).status_code != 404:
            marks, live = versions(http, self.name), answering(http, self.name)[0]
        possible = [state for state in (self.state, self.pending) if (state["marks"], state["live"]) == (marks, live)]
        assert possible, (marks, live, self.state, self.pending)
        self.state = self.pending = possible[0]
        for number in self.state["marks"]:
            ok(http.post(f"{model}/activate", json={"version": number}))
            assert answering(http, self.name) == (number, marks[number])


def test_no_acknowledged_change_is_lost(tmp_path, pytestconfig):
    writers, moments = [Writer("first", 1), Writer("second", 2)], random.Random(0)
    with Server(tmp_path, keep_versions=KEPT, max_running_jobs=1) as server, ThreadPoolExecutor() as pool:
        for _ in range(pytestconfig.getoption("kills")):
            writers[0].fitted.clear()
            writing = [pool.submit(writer.write_until_killed, server.http) for writer in writers]
            wait_for(lambda writing=writing: writers[0].fitted.is_set() or writing[0].done(), 300)
            children = server.fitters()
            threading.Event().wait(moments.uniform(0, 0.25))
            server.process.send_signal(signal.SIGKILL)
            print("killed during", *(work.result() for work in writing))
            server.process.wait()
            wait_for(lambda children=children: all(map(gone, children)))
            server.restart()
            for writer in writers:
                writer.check(server.http)
            assert leftovers(server) == 0
