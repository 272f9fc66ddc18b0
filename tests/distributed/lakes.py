"""Tables to fit, as folders of Parquet files and as single uploads."""

import io
import json

import numpy as np
import polars as pl
import pytest

from tests.families.lfm.shops import purchases
from tests.servers import ok

QUICK = {"factors": 12, "regularization": 5, "max_iter": 4}


def events(users=700, seed=0):
    """Purchases in random order, a fifth of them repeated, with ids that only text tells apart."""
    random = np.random.default_rng(seed)
    user, item = purchases(users, seed=seed).nonzero()
    rows = random.permutation(np.append(np.arange(len(user)), random.integers(len(user), size=len(user) // 5)))
    return pl.DataFrame(
        {
            "user": [f"{number // 2:0{1 + 4 * (number % 2)}}" for number in user[rows]],
            "item": [f"é{number}" for number in item[rows]],
        }
    )


def rich_events():
    """With ratings, weights and times, gaps in each, guests, and a rating far off the scale."""
    table = events()
    random, count = np.random.default_rng(1), len(table)

    def with_gaps(values):
        return pl.Series(np.where(random.random(count) < 0.05, np.nan, values), nan_to_null=True)

    ratings = np.where(np.arange(count) == 4000, 550, random.integers(1, 6, count))
    table = table.with_columns(
        rating=with_gaps(ratings),
        quantity=with_gaps(random.integers(-1, 9, count)),
        timestamp=with_gaps(1.7e9 + random.integers(0, 5, count)),
    )
    guests = table.head(2600).with_columns(user=pl.lit(None, pl.String), item=pl.col("item").str.replace("é1", "lost"))
    return pl.concat([table.head(2450), guests, table.slice(2450)])


def write(folder, table, files=3):
    """In files of unequal length, with several row groups each."""
    folder.mkdir(parents=True)
    bounds = (len(table) * np.linspace(0, 1, files + 1) ** 2).astype(int)
    for number in range(files):
        table[bounds[number] : bounds[number + 1]].write_parquet(folder / f"part-{number}.parquet", row_group_size=900)
    (folder / "_SUCCESS").write_text("done")
    return str(folder)


def upload(http, path, table, **fields):
    content = io.BytesIO()
    table.write_parquet(content)
    form = {name: value if isinstance(value, str) else json.dumps(value) for name, value in fields.items()}
    return http.put(path, files={"data": ("rows.parquet", content.getvalue())}, data=form)


def told(card):
    """What a card says of the rows and the model, wherever they were read and fitted."""
    data = {name: value for name, value in card["data"].items() if name not in ("source", "files", "partitions")}
    return {"data": data} | {name: card[name] for name in ("params", "metrics", "summary")}


def rounded(value):
    """What equals `value` to rounding."""
    if isinstance(value, dict):
        return {name: rounded(each) for name, each in value.items()}
    if isinstance(value, list):
        return list(map(rounded, value))
    return pytest.approx(value, rel=1e-6, abs=1e-9) if isinstance(value, float) else value


def ranking(http, name):
    """All factors, and lists that show what each user has seen and how strongly."""
    path = f"/v1/lfm/{name}"
    answers = [http.get(f"{path}/factors", params={"side": side, "limit": 10**6}) for side in ("users", "items")]
    users = ok(answers[0])["ids"]
    answers += [http.post(f"{path}/recommend/batch", json={"users": users, "seen": "only", "n": 50})]
    answers += [http.post(f"{path}/recommend", json={"user": user, "history": ["é5"]}) for user in users[::200]]
    answers += [http.post(f"{path}/recommend", json={"user": "nobody"})]
    return [ok(answer) | {"version": None} for answer in answers]
