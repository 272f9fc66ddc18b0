"""Generated requests never get a 5xx, and every answer fits its schema, under each kind of key and token."""

import math
from collections import Counter
from random import Random

import pytest
import requests
import schemathesis
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from schemathesis import GenerationMode
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import content_type_conformance, response_schema_conformance

from tests import examples
from tests.api.credentials.tenants import bearer, make_key, make_token
from tests.servers import Server

CHECKS = [not_a_server_error, content_type_conformance, response_schema_conformance]
CELLS = [None, "", "NA", "007", "<b>", "猫", -1, 0, 1e308, 1e-320, 2**63, True, [], [1], {}, "2026-02-30"]
# Generating a case takes longer than answering it, so each body is mixed with the example in several ways.
VARIATIONS = 5
LONGEST_FIT_SECONDS = 20


def near_example(case, example, random):
    """Wholly random fields seldom get past validation, so most requests are the example with a few of them mixed in."""
    if (
        not isinstance(case.body, dict)
        or case.media_type != "application/json"
        or not example
        or random.random() < 0.25
    ):
        return case.body
    mixed = random.sample(list(case.body), min(len(case.body), random.randint(0, 2)))
    return example | {name: case.body[name] for name in mixed}


def with_odd_cell(body, cell, random):
    if not (isinstance(body, dict) and isinstance(rows := body.get("data"), list) and rows) or random.random() < 0.5:
        return body
    rows, at = list(rows), random.randrange(len(rows))
    if isinstance(rows[at], dict) and rows[at]:
        cell = rows[at] | {random.choice(list(rows[at])): cell}
    elif isinstance(rows[at], list):
        cell = [*rows[at][:-1], cell]
    rows[at] = cell
    return body | {"data": rows[: random.choice([at + 1, len(rows)])]}


def credentials(http, described):
    """The headers of each kind of caller whom the operation admits, and those of all kinds."""
    found = {"server": bearer("admin")} | {scope: make_key(http, scope, "*")[1] for scope in ("api", "read", "event")}
    if http.get("/v1/models/shop").is_success:
        found["token"] = make_token(http, "/v1/recommenders/shop", "ann")
    needs = described["description"].rpartition("Needs ")[2]
    words = {"server": "", "api": "", "read": "a read key", "event": "an event key", "token": "a user token"}
    admitted = [kind for kind in found if words[kind] in needs and (kind == "server" or "RECSERVE_" not in needs)]
    return {kind: found[kind] for kind in admitted}, found


def fuzz(server, session, operation, described, count):
    """Generate up to `count` cases for one operation, send them, and return each one's caller and status."""
    names, statuses = examples.examples(described, "path"), []
    admitted, everyone = credentials(server.http, described)
    cases = operation.as_strategy(generation_mode=GenerationMode.POSITIVE) | operation.as_strategy(
        generation_mode=GenerationMode.NEGATIVE
    )

    @settings(
        derandomize=True,
        database=None,
        deadline=None,
        max_examples=count,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    @given(cases, st.integers())
    def send_variations(case, seed):
        random, generated = Random(f"{seed} {len(statuses)}"), case.body
        for _ in range(VARIATIONS if isinstance(generated, dict) else 1):
            case.body = generated
            send(case, random.choice(CELLS), random)

    def send(case, cell, random):
        if names and random.random() < 0.95:
            case.path_parameters |= {"name": names.get("name")}
        case.body = with_odd_cell(near_example(case, examples.body(described), random), cell, random)
        kind = random.choice(list(admitted if random.random() < 0.95 else everyone))
        case.headers = everyone[kind] | ({"accept": "text/csv"} if random.random() < 0.1 else {})
        try:
            response = case.call(session=session, timeout=LONGEST_FIT_SECONDS)
        except requests.Timeout:
            # A fit may be asked for a million passes. It has to stop when it is told to.
            (job,) = (job for job in server.http.get("/v1/jobs").json()["jobs"] if job["state"] == "running")
            assert server.http.delete(f"/v1/jobs/{job['id']}").json()["state"] == "cancelled"
            return
        statuses.append((kind, response.status_code))
        case.validate_response(response, checks=CHECKS)

    send_variations()
    return statuses


@pytest.mark.system
def test_generated_requests(tmp_path, pytestconfig):
    wanted, statuses = pytestconfig.getoption("requests"), []
    limits = {"max_factors": 64, "max_token_requests_per_minute": 10**6, "max_token_events_per_minute": 10**6}
    with (
        Server(tmp_path, warm=True, api_keys="admin", log_level="warning", **limits) as server,
        requests.Session() as session,
    ):
        server.http.headers.update(bearer("admin"))
        schema = schemathesis.openapi.from_url(f"{server.url}/openapi.json")
        operations = examples.operations(server.http)
        # Operations without a body may have few distinct requests, so the others make up the number.
        count = math.ceil(1.2 * wanted / VARIATIONS / sum("requestBody" in each for each in operations))
        for described in operations:
            statuses += fuzz(server, session, schema[described["path"]][described["method"]], described, count)
            if described["method"] == "PUT":
                server.http.delete("/v1/models/" + examples.examples(described, "path")["name"], params={"purge": True})
            if described["method"] != "DELETE" and "{id}" not in described["path"]:
                examples.send(server.http, described)
        assert "Traceback" not in server.log
    succeeded = Counter(kind for kind, status in statuses if status < 300)
    print(f"{len(statuses):,} requests, of which these succeeded: {dict(succeeded)}")
    assert len(statuses) >= wanted
    assert succeeded.total() > wanted / 5
    assert succeeded.keys() == {"server", "api", "read", "event", "token"}
