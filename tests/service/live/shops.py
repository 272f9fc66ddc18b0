"""A recommender over HTTP, and made-up shoppers."""

import random
from contextlib import suppress

from tests.servers import ok


class Shop:
    def __init__(self, http, name="shop"):
        self.http, self.name = http, name
        self.path, self.model = f"/v1/recommenders/{name}", f"/v1/models/{name}"

    def put(self, **settings):
        self.card = ok(self.http.put(self.path, json=settings))
        return self

    def send(self, route, **fields):
        return self.http.post(f"{self.path}/{route}", json=fields)

    def post(self, route, **fields):
        return ok(self.send(route, **fields))

    def upload(self, route, content, **fields):
        return self.http.post(f"{self.path}/{route}", files={"data": ("table.csv", content)}, data=fields)

    def get(self, route, **fields):
        return ok(self.http.get(f"{self.path}/{route}", params=fields))

    def delete(self, route, **fields):
        return ok(self.http.delete(f"{self.path}/{route}", params=fields))

    def add(self, *events, **fields):
        return self.post("events", data=list(events), **fields)

    def save(self, placement, **options):
        return ok(self.http.put(f"{self.path}/placements/{placement}", json=options))

    def items(self, route="recommend", **fields):
        return [entry["item"] for entry in self.post(route, **fields)["items"]]

    def pages(self, route, key, **fields):
        rows, page = [], {"next": 0}
        while page["next"] is not None:
            page = self.get(route, cursor=page["next"], **fields)
            rows += page[key]
        return rows

    def log(self, **fields):
        return self.pages("events", "events", **{"limit": 100_000} | fields)

    def state(self):
        return ok(self.http.get(self.model))["state"]

    def lists(self):
        """An answer of each kind, without the ids that differ from one list to the next."""
        answers = [
            self.post("recommend", user="u1", explain=True, diversity=0.3, attributes=["*"]),
            self.post("similar", item="i3", filter={"price": {"lt": 25}}),
            self.post("together", items=["i1"], user="u2"),
            self.post("popular", days=3),
            *self.post("recommend/batch", n=3)["results"],
        ]
        return [{key: answer[key] for key in answer.keys() - {"recommendation_id", "version"}} for answer in answers]


def purchases(users=40, each=8, seed=0, start=1_700_000_000):
    """Three kinds of shopper, each with ten items of their own."""
    draw = random.Random(seed)
    return [
        {"user": f"u{user}", "item": f"i{3 * draw.randrange(10) + user % 3}", "timestamp": start + 86_400 * day + user}
        for day in range(each)
        for user in range(users)
    ]


def quoting(answer, user, **fields):
    """An event on the first item of a list."""
    return {"user": user, "item": answer["items"][0]["item"], "recommendation_id": answer["recommendation_id"]} | fields


GOODS = [{"item": f"i{at}", "aisle": ("tea", "pasta", "soap")[at % 3], "price": at} for at in range(30)]


def holding(folder, text):
    """The files in which these bytes occur."""
    return [path.name for path in folder.rglob("*") if path.is_file() and text.encode() in _content(path)]


def _content(path):
    """A running server may remove a file at any moment."""
    with suppress(FileNotFoundError):
        return path.read_bytes()
    return b""
