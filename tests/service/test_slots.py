"""Long fits do not hold up the quick fit of another model."""

import pytest

from recserve.service.memory import total_memory
from tests.fits import start_endless
from tests.servers import Server, needs, ok, wait_for
from tests.service.live.shops import Shop, purchases


@pytest.mark.system
def test_a_refit_runs_beside_two_long_fits(tmp_path):
    needs(total_memory() >= 3 << 30, "3 GiB of memory")
    with Server(tmp_path) as server:
        jobs = [start_endless(server.http, name) for name in "ab"]
        shop = Shop(server.http).put()
        shop.add(*purchases())
        wait_for(lambda: ok(server.http.get(shop.model))["version"], 300)
        assert [ok(server.http.get(job))["state"] for job in jobs] == ["running", "running"]
        for job in jobs:
            ok(server.http.delete(job))
