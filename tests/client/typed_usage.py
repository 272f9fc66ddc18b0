"""Checked by mypy and never run. Each ignore marks a mistake that must be caught."""

from collections.abc import AsyncIterator, Iterator
from pathlib import Path
from typing import assert_type

from recserve import AsyncClient, Client
from recserve.client import Lfm, Sync
from recserve.schemas.lfm import LfmRecommendations
from recserve.schemas.live.recommender import RecommenderList
from recserve.schemas.live.recommender_data import RecommenderEvent
from recserve.schemas.models import Card, Job


def blocking(client: Client) -> None:
    movies: Lfm[Sync] = client.lfm("movies")
    assert_type(movies.fit(Path("ratings.csv"), factors=64, rating_column=None), Card)
    assert_type(movies.fit.start([{"user": 1, "item": 2}]), Job)
    assert_type(movies.recommend(7, n=3, exclude=["a", 1]), LfmRecommendations)
    assert_type(client.models(), list[Card])
    assert_type(client.recommender("shop").events(user="ann"), Iterator[RecommenderEvent])
    assert_type(client.recommender("shop").popular.pages(n=5), Iterator[RecommenderList])
    movies.recommend(7, count=3)  # type: ignore[call-arg]
    movies.recommend.to_csv("out.csv", 7, n="3")  # type: ignore[arg-type]
    movies.fit("ratings.csv", solver="adam")  # type: ignore[arg-type]
    client.recommender("shop").recommend(
        "ann", boost=[{"filter": {"brand": "x"}, "factor": 2}], history=[1, {"item": 2}]
    )
    client.recommender("shop").popular(boost=[{"factor": 2}])  # type: ignore[typeddict-item]
    movies.similar()  # type: ignore[call-arg]


async def awaited(client: AsyncClient) -> None:
    movies = client.lfm("movies")
    assert_type(await movies.fit("ratings.csv"), Card)
    assert_type(await movies.fit.start("ratings.csv"), Job)
    assert_type(await movies.recommend(7), LfmRecommendations)
    assert_type(await client.wait("job"), Card)
    assert_type(client.recommender("shop").events(), AsyncIterator[RecommenderEvent])
    await movies.recommend_all.to_csv("out.csv", n=3)
    movies.delete()  # type: ignore[unused-coroutine]
