"""Which queries run on the event loop, and which on a thread."""

import asyncio
import threading
from types import SimpleNamespace

import pytest

from recserve.api import queries
from recserve.api.request.context import RequestContext
from recserve.schemas.live.recommender import RecommenderRecommend
from recserve.service.registry import LoadedModel
from recserve.settings import Settings

SERVICE = SimpleNamespace(settings=Settings(), compute=None)


async def ask(live, work, query=b"", in_progress=1):
    scope = {
        "type": "http",
        "method": "GET",
        "query_string": query,
        "app": SimpleNamespace(state=SimpleNamespace(service=SERVICE)),
        "route": SimpleNamespace(schema=RecommenderRecommend, unique_id="recommend"),
        "recserve.headers": {},
        "recserve.in_progress": in_progress,
    }
    context = RequestContext(scope, None)
    request = await context.validated()
    await queries.Query(context, live).answer(request, lambda: work(request))


def test_a_quick_query_vouches_only_for_its_own_kind(monkeypatch):
    clock, inline = SimpleNamespace(now=0.0), []
    monkeypatch.setattr(queries, "time", SimpleNamespace(thread_time=lambda: clock.now))

    def recommend(request):
        clock.now += 1 if request.diversity else 1e-4
        inline.append(threading.current_thread() is threading.main_thread())
        return {}

    live = LoadedModel(SimpleNamespace(number=1), None)
    for query in (b"", b"", b"diversity=0.5", b"diversity=0.5", b"diversity=0", b"n=1000"):
        asyncio.run(ask(live, recommend, query))
    assert inline == [False, True, False, False, True, False]


@pytest.mark.parametrize(("in_progress", "order"), [(2, "read read run run"), (1000, "read run read run")])
def test_quick_queries_run_in_batches_unless_the_server_is_crowded(in_progress, order):
    steps, live = [], LoadedModel(SimpleNamespace(number=1), None)

    async def one():
        steps.append("read")
        await ask(live, lambda _: steps.append("run") or {}, in_progress=in_progress)

    async def together():
        await one()
        live.query_times.update(dict.fromkeys(live.query_times, (0.0, 10**6)))
        steps.clear()
        await asyncio.gather(one(), one())

    asyncio.run(together())
    assert steps == order.split()
