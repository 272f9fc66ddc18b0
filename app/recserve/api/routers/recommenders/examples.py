"""A small grocery, for the examples of the docs page."""

_ORDERS = {
    "ann": ("spaghetti", "passata", "parmesan"),
    "bob": ("spaghetti", "pesto", "parmesan"),
    "cem": ("penne", "passata", "parmesan"),
    "dee": ("tea", "honey", "shortbread"),
    "eve": ("coffee", "tea", "shortbread"),
    "fay": ("penne", "pesto", "coffee"),
}
_AISLES = {
    "pasta": {"spaghetti": 1.2, "penne": 1.1, "fusilli": 1.3},
    "sauces": {"passata": 0.9, "pesto": 2.4},
    "dairy": {"parmesan": 3.8},
    "drinks": {"tea": 2.2, "coffee": 4.5},
    "sweets": {"honey": 3.1, "shortbread": 1.9},
}

SHOP = {
    "event_weights": {"view": 1, "buy": 4, "dislike": -1},
    "data": [
        {"user": user, "item": item, "event": "buy", "rating": 5 - place, "timestamp": f"2026-03-0{day}", "basket": day}
        for day, (user, items) in enumerate(_ORDERS.items(), 1)
        for place, item in enumerate(items)
    ],
}
ITEMS = {
    "data": [
        {"item": item, "title": item.title(), "aisle": aisle, "price": price}
        for aisle, prices in _AISLES.items()
        for item, price in prices.items()
    ]
}
EVENTS = {"data": [{"user": "visitor-17", "item": "penne", "event": "view", "event_id": "click-1"}]}
HOME = {"user": "ann", "n": 3, "filter": {"price": {"lt": 4}}, "attributes": ["title"], "explain": True}
CART = {"items": ["spaghetti"], "n": 3}
PAGE = {
    "user": "ann",
    "rows": [
        {"list": "recommend", "n": 3, "max_per": {"aisle": 1}, "pin": [{"item": "honey", "position": 2}]},
        {"list": "popular", "n": 3},
    ],
}
WHY = {"user": "ann", "item": "pesto"}
MERGE = {"from": "visitor-17", "into": "ann"}
