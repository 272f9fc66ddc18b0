"""Which queries run on the event loop, and which on a thread."""

import asyncio
import threading
from types import SimpleNamespace

import pytest

from recserve.api import queries
from recserve.api.auth import Caller
from recserve.api.request.context import Call
from recserve.schemas.recommender import RecommenderRecommend
from recserve.service.intake import Submission
from recserve.service.registry import LoadedModel
from recserve.settings import Settings


def test_a_quick_query_vouches_only_for_its_own_kind(monkeypatch):
    clock, inline = SimpleNamespace(now=0.0), []
    monkeypatch.setattr(queries, "time", SimpleNamespace(thread_time=lambda: clock.now))

    def recommend(model, request):
        clock.now += 1 if request.diversity else 1e-4
        inline.append(threading.current_thread() is threading.main_thread())
        return {}

    query = queries.Query("recommend", RecommenderRecommend, recommend, None, None)
    call = Call(SimpleNamespace(settings=Settings(), compute=None), Caller(set(), 1), {}, {}, None)
    live = LoadedModel(SimpleNamespace(number=1), None)
    for fields in ({}, {}, {"diversity": 0.5}, {"diversity": 0.5}, {"diversity": 0}, {"n": 1000}):
        asyncio.run(query.answer(call, live, Submission(fields)))
    assert inline == [False, True, False, False, True, False]


@pytest.mark.parametrize(("may_wait", "order"), [(True, "read read run run"), (False, "read run read run")])
def test_quick_queries_take_turns_unless_the_server_is_crowded(may_wait, order):
    steps = []
    query = queries.Query("recommend", RecommenderRecommend, lambda *_: steps.append("run") or {}, None, None)
    call = Call(SimpleNamespace(settings=Settings(), compute=None), Caller(set(), 1), {}, {}, None, may_wait=may_wait)
    live = LoadedModel(SimpleNamespace(number=1), None)

    async def ask():
        steps.append("read")
        await query.answer(call, live, Submission())

    async def together():
        await ask()
        live.query_times.update(dict.fromkeys(live.query_times, (0.0, 10**6)))
        steps.clear()
        await asyncio.gather(ask(), ask())

    asyncio.run(together())
    assert steps == order.split()
