"""Generated training files, large enough to span many blocks of work."""

import numpy as np
import pandas as pd


def table(family, rows=6000):
    random = np.random.default_rng(7)
    group = random.integers(0, 5, rows)
    if family in ("lfm", "recommender"):
        user = random.integers(0, rows // 8, rows)
        item = (random.zipf(1.4, rows) + 40 * (user % 5)) % 300
        rating = np.clip(3 + (item + user) % 3 - 1 + random.integers(-1, 2, rows), 1, 5)
        return pd.DataFrame(
            {"user": user, "item": item, "rating": rating, "timestamp": 1_700_000_000 + 60 * np.arange(rows)}
        )
    if family == "tfidf":
        words = np.array(
            [
                first + second
                for first in ("ba", "ki", "lo", "mu", "ne", "so")
                for second in ["rand", "tol", "vick", "pum", "dar", "zen", "fip", "gul"]
            ]
        )
        picks = (random.zipf(1.5, (rows, 12)) + 9 * group[:, None]) % len(words)
        return pd.DataFrame(
            {
                "id": np.arange(rows),
                "text": [" ".join(row[:7]) + " of the " + " ".join(row[7:]) for row in words[picks]],
            }
        )
    points = pd.DataFrame(
        (random.normal(size=(rows, 12)) + 2 * random.normal(size=(5, 12))[group]).round(4)
    ).add_prefix("x")
    points["colour"] = np.array(["red", "green", "blue"])[(group + random.integers(0, 2, rows)) % 3]
    points.loc[::50, "x0"] = np.nan
    return points.assign(label=[f"class {each}" for each in group]) if family == "knn" else points


def path(family, name):
    return f"/v1/{'recommenders' if family == 'recommender' else family}/{name}"


def upload(http, family, name, rows=6000):
    return http.put(path(family, name), files={"data": ("data.csv", table(family, rows).to_csv(index=False))})


def queries(family):
    """Route and fields of queries that suit a model fitted on `table`."""
    rows = table(family).drop(columns="label", errors="ignore").iloc[1:40].to_dict("records")
    return {
        "knn": [("predict", {"data": rows}), ("neighbors", {"data": rows[:1], "k": 7})],
        "kmeans": [("cluster", {"data": rows})],
        "tfidf": [("keywords", {"data": rows}), ("search", {"query": "barand kitol"}), ("similar", {"id": "3"})],
        "lfm": [
            ("predict", {"data": [{"user": row.get("user"), "item": row.get("item")} for row in rows]}),
            ("recommend", {"user": rows[0].get("user")}),
            ("recommend", {"history": ["1", "2"], "n": 50}),
            ("recommend/batch", {}),
            ("similar", {"item": "1"}),
        ],
        "recommender": [
            ("predict", {"user": rows[0].get("user"), "items": ["1", "2"]}),
            ("recommend", {"user": rows[0].get("user"), "explain": True, "diversity": 0.5}),
            ("recommend", {"history": ["1", "2"], "n": 50, "seen": "include"}),
            ("recommend/batch", {"n": 2}),
            ("similar", {"item": "1"}),
            ("together", {"items": ["1", "2"]}),
            ("popular", {"days": 1}),
            ("why", {"user": rows[0].get("user"), "item": "200"}),
        ],
    }[family]
