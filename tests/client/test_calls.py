"""Answers, pages and exports, against what the same requests give over plain HTTP."""

import asyncio
import csv
import io
import tracemalloc

import httpx
import pytest

from recserve import AsyncClient, Client, Conflict, Forbidden, Invalid, NotFound, Unauthorized
from recserve.client.transport import streams
from tests.servers import Server, ok
from tests.shop import FLOWERS, ITEMS, NOTES, RATINGS

QUICK = {"solver": "sgd", "factors": 2, "max_iter": 5, "learning_rate": 0.01, "regularization": 0.1}


def sent(answer):
    return answer.model_dump(exclude_unset=True)


def as_csv(method, *arguments, **options):
    method.to_csv(file := io.BytesIO(), *arguments, **options)
    return file.getvalue()


@pytest.fixture(autouse=True)
def _short_pages(monkeypatch):
    monkeypatch.setattr(streams, "PAGE_SIZE", 4)


@pytest.fixture(scope="module")
def films(client):
    model = client.lfm("client-films")
    model.fit([*RATINGS, {"user": '影迷 "[{', "item": "=1+1}]\n", "rating": 5, "timestamp": 1.7e9}], **QUICK)
    return model


def test_answers_are_the_servers(client, http, name, films):
    knn, kmeans, tfidf = client.knn(f"{name}a"), client.kmeans(f"{name}b"), client.tfidf(f"{name}c")
    knn.fit(FLOWERS), kmeans.fit(FLOWERS, k=2), tfidf.fit(NOTES)
    for model, method, route, fields in [
        (knn, knn.predict, "predict", {"data": FLOWERS[:2]}),
        (knn, knn.neighbors, "neighbors", {"data": FLOWERS[:2], "k": 2}),
        (knn, knn.evaluate, "evaluate", {"data": FLOWERS, "k": [1, 3]}),
        (kmeans, kmeans.cluster, "cluster", {"data": FLOWERS[:2]}),
        (kmeans, kmeans.centroids, "centroids", {}),
        (tfidf, tfidf.keywords, "keywords", {"ids": ["tea"]}),
        (tfidf, tfidf.search, "search", {"query": "water"}),
        (tfidf, tfidf.search_batch, "search/batch", {"queries": ["water", "rye"]}),
        (tfidf, tfidf.similar, "similar", {"id": "tea"}),
        (films, films.predict, "predict", {"data": RATINGS[:2]}),
        (films, films.recommend, "recommend", {"user": "u1", "n": 2}),
        (films, films.recommend_batch, "recommend/batch", {"users": ["u1", 7]}),
        (films, films.similar, "similar", {"item": "i1"}),
        (films, films.matrix, "matrix", {}),
    ]:
        request = "POST" if fields else "GET", f"/v1/{model.card().family}/{model.name}/{route}"
        assert sent(method(**fields)) == ok(http.request(*request, json=fields))
        assert as_csv(method, **fields) == http.request(*request, json=fields, headers={"accept": "text/csv"}).content
    assert [each.id for each in kmeans.assignments()] == [row["id"] for row in FLOWERS]
    assert list(map(sent, tfidf.terms())) == ok(http.get(f"/v1/tfidf/{tfidf.name}/terms"))["terms"]


def test_versions(client, name):
    model = client.kmeans(name)
    assert [model.fit(FLOWERS, k=k).version for k in (2, 3)] == [1, 2]
    assert model.activate(1).params["k"] == 2
    model.delete_version(2)
    assert [card.version for card in client.model(name).versions()] == [1]
    assert model.card() in client.models()
    model.delete()
    with pytest.raises(NotFound, match=name):
        model.card()


def test_pages_add_up_to_the_whole(films, http):
    path = f"/v1/lfm/{films.name}/factors?side=users"
    whole = ok(http.get(path))
    vectors = list(zip(whole["ids"], whole["factors"], whole["biases"], strict=True))
    assert len(vectors) > 2 * streams.PAGE_SIZE
    assert list(films.factors("users")) == vectors
    assert list(films.factors("users", offset=1, limit=6)) == vectors[1:7]
    assert list(films.factors("users", offset=99)) == []
    text = http.get(path, headers={"accept": "text/csv"}).content.decode("utf-8-sig")
    assert as_csv(films.factors, "users").decode("utf-8-sig") == text


def test_a_csv_of_several_pages_is_marked_as_utf8_from_the_start(films):
    text = as_csv(films.factors, "users")
    assert text[3:].split(b"\n", streams.PAGE_SIZE + 1)[streams.PAGE_SIZE].isascii()
    assert text.startswith(b"\xef\xbb\xbf")
    assert text.count(b"\xef\xbb\xbf") == 1


def test_pages_come_from_one_version(client, name):
    model = client.kmeans(name)
    model.fit(FLOWERS, k=2)
    next(rows := model.assignments())
    model.fit(FLOWERS, k=3)
    with pytest.raises(Conflict, match="Another version"):
        list(rows)


@pytest.mark.parametrize("chunk_size", [1, 7, 10**6])
def test_a_stream_may_be_split_anywhere(films, http, monkeypatch, chunk_size):
    whole = ok(http.post(f"/v1/lfm/{films.name}/recommend/batch", json={}))["results"]
    iter_bytes = httpx.Response.iter_bytes
    monkeypatch.setattr(httpx.Response, "iter_bytes", lambda response: iter_bytes(response, chunk_size))
    assert list(map(sent, films.recommend_all())) == whole


def test_an_export_is_not_held_in_memory(client, name, tmp_path):
    model = client.lfm(name)
    model.fit([{"user": user, "item": user % 60, "rating": user % 5 + 1} for user in range(3000)], **QUICK)
    tracemalloc.start()
    model.recommend_all.to_csv(tmp_path / "all.csv", n=50)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (tmp_path / "all.csv").read_bytes().count(b"\n") == 3000 * 50 + 1
    assert peak < (tmp_path / "all.csv").stat().st_size / 4


def test_a_refused_export_leaves_the_older_file(client, tmp_path):
    (tmp_path / "all.csv").write_text("older")
    with pytest.raises(NotFound):
        client.lfm("absent").recommend_all.to_csv(tmp_path / "all.csv")
    assert (tmp_path / "all.csv").read_text() == "older"


def test_the_recommender(client, name):
    shop = client.recommender(name)
    assert shop.configure(refit="manual").version == 0
    assert shop.add_items([*ITEMS, {"item": "late", "colour": "red"}]).accepted == 10
    imported = shop.add_events(iter(RATINGS), batch_size=20)
    assert (imported.accepted, len(imported.import_ids)) == (len(RATINGS), -(-len(RATINGS) // 20))
    assert shop.add_events(RATINGS).duplicates == len(RATINGS)
    assert shop.add_events([]).accepted == 0
    assert [(event.user, event.item) for event in shop.events()] == [(row["user"], row["item"]) for row in RATINGS]
    assert as_csv(shop.events).count(b"\n") == len(RATINGS) + 1
    assert len(list(shop.items())) == 10
    assert list(csv.DictReader(as_csv(shop.items).decode().splitlines()))[-1]["colour"] == "red"
    assert shop.fit(force=True).promoted

    whole = [entry.item for entry in shop.popular(n=100, exclude=["i1"]).items]
    assert [entry.item for page in shop.popular.pages(n=4, exclude=iter(["i1"])) for entry in page.items] == whole
    best = shop.recommend("u1", attributes=["title"], filter={"year": {"gte": 1992}}).items[0]
    assert best.attributes == {"title": shop.item(best.item).attributes["title"]}
    assert shop.why("u1", best.item, filter={"year": {"gte": 1992}}).rank == 1
    assert {each.user for each in shop.recommend_all()} == {row["user"] for row in RATINGS}

    events = shop.user("u1").events
    assert shop.merge_users("u1", "u2").moved == events
    with pytest.raises(Invalid, match="`user` is None"):
        shop.delete_events(user=None, item="i1")
    assert shop.delete_events(import_id=imported.import_ids[1]).deleted == 20
    shop.erase_user("u2")
    assert list(shop.events(user="u2")) == []
    shop.delete(purge=True)


def test_a_failed_batch_says_what_was_stored(client, name):
    shop = client.recommender(name)
    shop.configure(refit="manual")
    rows = [{"user": "ann", "item": item} for item in ("a", "b", "c", "")]
    with pytest.raises(Invalid, match=r"row 2.*The 2 rows before this batch are stored"):
        shop.add_events(iter(rows), batch_size=2, idempotency_key="monday")
    rows[3]["item"] = "d"
    shop.add_events(iter(rows), batch_size=2, idempotency_key="monday")
    assert [event.item for event in shop.events()] == ["a", "b", "c", "d"]


def test_awaited_calls_give_the_same(server, films, name, tmp_path):
    async def main():
        async with AsyncClient(server.url) as client:
            assert (await client.kmeans(name).fit(iter(FLOWERS), k=2)).params["k"] == 2
            model = client.lfm(films.name)
            answers = await asyncio.gather(model.recommend("u1"), model.recommend("u2"))
            # Blocking calls work inside a running loop too, as they must in a notebook.
            assert answers == [films.recommend("u1"), films.recommend("u2")]
            assert [each async for each in model.factors("items")] == list(films.factors("items"))
            assert [each async for each in model.recommend_all()] == list(films.recommend_all())
            await model.recommend_all.to_csv(tmp_path / "all.csv")
            assert (tmp_path / "all.csv").read_bytes() == as_csv(films.recommend_all)
            with pytest.raises(NotFound):
                await model.similar("unknown")

    asyncio.run(main())


def test_errors_carry_the_servers_detail(films, http):
    problem = http.post(f"/v1/lfm/{films.name}/recommend", json={"user": "u1", "exclud": []}).json()
    with pytest.raises(Invalid) as raised:
        films.recommend("u1", exclud=[])
    assert (raised.value.detail, raised.value.code) == (problem["detail"], problem["code"])


@pytest.mark.parametrize("name", ["films/versions/1", "../jobs", "films?purge=true", "", "films\n"])
def test_a_name_cannot_reach_another_route(client, name):
    with pytest.raises(Invalid, match="cannot name a model"):
        client.model(name)
    with pytest.raises(NotFound, match="no job"):
        client.cancel(name)


def test_url_and_key_from_the_environment(tmp_path, monkeypatch):
    with Server(tmp_path, api_keys="secret", read_keys="reader", max_json_bytes=100_000) as server:
        monkeypatch.setenv("RECSERVE_URL", server.url.removeprefix("http://"))
        monkeypatch.setenv("RECSERVE_API_KEY", "secret\n")
        assert Client().models() == []
        assert "secret" not in repr(Client())
        with pytest.raises(Unauthorized):
            Client(api_key="wrong").lfm("films").fit(bytes(20_000_000))
        with pytest.raises(Forbidden):
            Client(api_key="reader").models()
        assert Client().inspect([{"a": 1}, {"b": "text"}] * 30_000).rows == 60_000
