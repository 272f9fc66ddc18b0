"""A small shop with a private attribute and a hidden item, and the credentials that reach it."""

from tests.servers import ok

SECRET_NAME, SECRET_VALUE, HIDDEN_TITLE = "supplier", "Zanzibar", "Unreleased"
ITEMS = [
    {"item": item, "title": f"{title} tea", "aisle": aisle, SECRET_NAME: f"{SECRET_VALUE} {at % 2}"}
    for at, (item, title, aisle) in enumerate(
        [
            ("green", "Green", "leaves"),
            ("black", "Black", "leaves"),
            ("mint", "Mint", "herbs"),
            ("sage", "Sage", "herbs"),
            ("prototype", HIDDEN_TITLE, "herbs"),
        ]
    )
]
EVENTS = [
    {"user": user, "item": item}
    for user, items in {"ann": "prototype", "bob": "prototype mint sage", "cem": "prototype mint green"}.items()
    for item in items.split()
]


def bearer(key):
    return {"authorization": f"Bearer {key}"}


def make_shop(http, name, headers=None):
    """Returns the path of its routes."""
    path = f"/v1/recommenders/{name}"
    ok(http.put(path, json={"schema": {SECRET_NAME: "private"}, "refit": "manual"}, headers=headers))
    ok(http.post(f"{path}/items", json={"data": ITEMS}, headers=headers))
    ok(http.post(f"{path}/events", json={"data": EVENTS}, headers=headers))
    return path


def hide_prototype(http, shop):
    ok(http.post(f"{shop}/items", json={"data": [{"item": "prototype", "hidden": True}]}))


def make_key(http, scope, models, **more):
    """Returns its id and its headers."""
    made = ok(http.post("/v1/keys", json={"scope": scope, "models": models, **more}))
    return made["id"], bearer(made["key"])


def make_token(http, shop, user, headers=None, **more):
    return bearer(ok(http.post(f"{shop}/tokens", json={"user": user, **more}, headers=headers))["token"])
