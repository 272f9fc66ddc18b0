"""Many callers on one name."""

import random
import threading
from concurrent.futures import ThreadPoolExecutor

from tests import datasets
from tests.fits import answering, ask, fit, leftovers, versions
from tests.servers import Server, ok, wait_for


def while_querying(query, change, clients):
    """Every result of `query`, which the clients repeat until `change` returns."""
    done = threading.Event()

    def client():
        results = [query()]
        while not done.is_set():
            results.append(query())
        return results

    with ThreadPoolExecutor(clients) as pool:
        running = [pool.submit(client) for _ in range(clients)]
        try:
            change()
        finally:
            done.set()
    return [result for each in running for result in each.result()]


def test_each_answer_comes_whole_from_one_version(tmp_path):
    # With room for no model, queries also race loading against the removal of old files.
    with Server(tmp_path, keep_versions=1, max_loaded_bytes=1) as server:
        http = server.http
        ok(fit(http, "model", 100))
        ok(fit(http, "rival", 1))

        def change():
            for number in range(2, 14):
                ok(fit(http, "model", 100 * number))
                assert answering(http, "model")[0] == number
                ok(http.post("/v1/models/model/activate", json={"version": number - 1}))
                assert answering(http, "model")[0] == number - 1
                ok(http.post("/v1/models/model/activate", json={"version": number}))

        answers = set(while_querying(lambda: (answering(http, "rival"), answering(http, "model"))[1], change, 4))
    assert len(answers) > 2
    assert all(mark == 100 * number for number, mark in answers)


def test_racing_fits_activates_and_deletes_leave_a_consistent_store(tmp_path):
    with Server(tmp_path) as server:
        http = server.http

        def meddle(seed):
            choices = random.Random(seed)
            steps = [
                lambda: fit(http, "model", choices.randrange(10**6)),
                lambda: http.post("/v1/models/model/activate", json={"version": choices.randint(1, 3)}),
                lambda: http.delete(f"/v1/models/model/versions/{choices.randint(1, 3)}"),
                lambda: http.delete("/v1/models/model"),
                lambda: ask(http, "model"),
            ]
            return {choices.choices(steps, [6, 3, 2, 1, 3])[0]().status_code for _ in range(30)}

        ok(fit(http, "model", 0))
        with ThreadPoolExecutor(6) as pool:
            assert set().union(*pool.map(meddle, range(6))) <= {200, 201, 204, 404, 409}
        ok(fit(http, "model", 1))
        wait_for(lambda: leftovers(server) == 0)
        for number, mark in versions(http, "model").items():
            ok(http.post("/v1/models/model/activate", json={"version": number}))
            assert answering(http, "model") == (number, mark)


def test_32_clients_get_a_quiet_servers_answers_while_two_fits_run_on_one_core(tmp_path):
    with Server(tmp_path, ("env", "LOKY_MAX_CPU_COUNT=1")) as server:
        http, families = server.http, ("knn", "tfidf", "lfm")
        for family in families:
            ok(datasets.upload(http, family, family, 800))
        requests = [
            (f"/v1/{family}/{family}/{route}", fields)
            for family in families
            for route, fields in datasets.queries(family)
        ]

        def query():
            return tuple(http.post(path, json=fields).content for path, fields in requests)

        def two_fits():
            with ThreadPoolExecutor(2) as pool:
                list(
                    pool.map(lambda family: ok(datasets.upload(http, family, f"new-{family}", 800)), ("kmeans", "lfm"))
                )

        quiet = query()
        assert all(answer.startswith(b'{"version":1') for answer in quiet)
        assert set(while_querying(query, two_fits, 32)) == {quiet}
        assert len(server.fitters()) == 1
