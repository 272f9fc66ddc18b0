"""Two replicas under mixed load, while a replica, a Dask worker and the database are each killed and started again."""

import itertools
import random
import signal
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

import httpx

from tests.dask_cluster import DaskCluster
from tests.fits import ASYNC, answering, ended, marked, versions
from tests.servers import PATIENCE, Server, ok, wait_for
from tests.service.live.shops import GOODS, Shop, purchases
from tests.services import Postgres, free_ports
from tests.setups import remote_store

SHOP = "/v1/recommenders/shop"


class Load:
    """Callers who go to either replica, and what they were told."""

    def __init__(self, urls):
        self.clients = [httpx.Client(base_url=url, timeout=PATIENCE) for url in urls]
        self.stopping, self.done, self.numbers = threading.Event(), Counter(), itertools.count()
        self.fitted, self.answers, self.jobs, self.events, self.erased = {}, set(), [], {}, set()

    def send(self, method, path, **options):
        """The answer, or None if the replica was dead or said to try again."""
        with suppress(httpx.TransportError):
            answer = random.choice(self.clients).request(method, path, **options)
            if answer.status_code != 503 and not (answer.is_error and answer.json()["code"] == "interrupted"):
                return ok(answer) or {}
        self.stopping.wait(0.05)
        return None

    def insist(self, method, path, **options):
        return wait_for(lambda: (answer := self.send(method, path, **options)) is not None and [answer], 300)[0]

    def repeat(self, step):
        while not self.stopping.wait(0.02):
            self.done[step.__name__] += bool(step())

    def fit(self):
        mark = next(self.numbers)
        if card := self.send("PUT", "/v1/knn/knn", json=marked(mark)):
            assert self.fitted.setdefault(card["version"], mark) == mark
        return card

    def predict(self):
        if answer := self.send("POST", "/v1/knn/knn/predict", json={"data": [[0, 0, 0, 0]]}):
            self.answers.add((answer["version"], int(answer["predictions"][0].removeprefix("mark "))))
        return answer

    def refit(self):
        job = self.insist("POST", f"{SHOP}/fit", json={"force": True}, headers=ASYNC)
        self.jobs.append(path := f"/v1/jobs/{job['id']}")
        while self.insist("GET", path, params={"wait": 5})["state"] in ("queued", "running"):
            pass
        return True

    def buy(self):
        """What a user was told is stored is left out of their next list, on either replica."""
        number = next(self.numbers)
        event = {"user": f"buyer{number}", "item": f"i{number % 30}", "event_id": f"e{number}"}
        revision = self.insist("POST", f"{SHOP}/events", json={"data": [event]})["revision"]
        self.events[event["event_id"]] = event["user"]
        if answer := self.send(
            "GET", f"{SHOP}/recommend", params={"user": event["user"], "n": 99, "revision": revision}
        ):
            assert {entry["item"] for entry in answer["items"]} == {good["item"] for good in GOODS} - {event["item"]}
        if number % 7 == 0:
            self.insist("DELETE", f"{SHOP}/users", params={"user": event["user"]})
            self.erased.add(event["user"])
        elif number % 7 == 1:
            self.insist("POST", f"{SHOP}/users/merge", json={"from": event["user"], "into": "account"})
            self.events[event["event_id"]] = "account"
        return True


def test_no_acknowledged_write_is_lost_and_no_answer_is_wrong(tmp_path, s3, pytestconfig):
    with ExitStack() as stack, ThreadPoolExecutor(6) as pool:
        postgres, cluster = stack.enter_context(Postgres()), stack.enter_context(DaskCluster())
        settings = remote_store(postgres) | {"dask_scheduler": cluster.address, "keep_versions": 10_000}
        replicas = [
            stack.enter_context(Server(tmp_path / str(port), environment=s3.environment, port=port, **settings))
            for port in free_ports(2)
        ]
        shop = Shop(replicas[0].http).put(refit="manual")
        shop.post("items", data=GOODS)
        shop.put(data=purchases())
        load = Load([replica.url for replica in replicas])
        wait_for(load.fit, 300)
        steps = [load.fit, load.predict, load.refit, load.buy, load.buy, load.buy]
        callers = [pool.submit(load.repeat, step) for step in steps]
        stack.callback(load.stopping.set)

        def everything_works():
            before = load.done.copy()
            wait_for(lambda: len(load.done - before) == 4 or any(caller.done() for caller in callers), 600)

        try:
            for at in range(pytestconfig.getoption("rounds")):
                everything_works()
                replicas[at % 2].restart(signal.SIGKILL)
                everything_works()
                cluster.restart_worker(wait_for(cluster.busy_workers)[0])
                everything_works()
                postgres.kill()
                load.stopping.wait(1)
                postgres.start()
            everything_works()
        finally:
            load.stopping.set()
        for caller in callers:
            caller.result()
        print(dict(load.done))

        first, second = (replica.http for replica in replicas)
        assert {ended(first, path)["state"] for path in load.jobs} == {"succeeded"}
        wait_for(lambda: all(job["state"] not in ("queued", "running") for job in ok(first.get("/v1/jobs"))["jobs"]))
        stored = versions(second, "knn")
        assert {*load.fitted.items(), *load.answers} <= stored.items()
        assert len(set(stored.values())) == len(stored)
        for number, mark in load.fitted.items():
            ok(second.post("/v1/models/knn/activate", json={"version": number}))
            assert answering(second, "knn") == (number, mark)
        log = Shop(first).log(revision=Shop(first).state()["revision"])
        kept = [(event["event_id"], event["user"]) for event in log if event["event_id"]]
        assert sorted(kept) == sorted(pair for pair in load.events.items() if pair[1] not in load.erased)
        followed = [(Shop(http).log(), Shop(http).lists()) for http in (first, second)]
        afresh = Shop(replicas[0].restart().http)
        assert followed == [(afresh.log(), afresh.lists())] * 2
