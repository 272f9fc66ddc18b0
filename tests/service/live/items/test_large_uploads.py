"""Tables of items that are stored in parts, and content that is settled in the background."""

import pytest

from tests.servers import refused, wait_for
from tests.service.live.shops import Shop

COUNT = 4500
WORDS = ["green", "black", "white", "smoked", "spiced", "iced", "loose"]


def rows():
    return [
        {"item": f"i{at}", "title": f"{WORDS[at % 7]} {WORDS[at % 5]} tea blend from estate {at % 90}", "stock": at % 3}
        for at in range(COUNT)
    ]


def test_roles_are_inferred_from_the_whole_table_and_every_part_is_stored(shop):
    table = rows()
    table[-1] |= {"colour": "red"}
    receipt = shop.post("items", data=table)
    assert (receipt["accepted"], receipt["revision"]) == (COUNT, COUNT)
    assert receipt["schema"] == {"title": "title", "stock": "filter", "colour": "content"}
    assert shop.items("popular", filter={"colour": "red"}) == [f"i{COUNT - 1}"]
    assert shop.post("items", data=table)["revision"] == COUNT


def test_a_fault_in_the_last_part_refuses_the_whole_table(shop):
    table = [row | {"embedding": [0.5, 0.25]} for row in rows()]
    table[-1]["embedding"] = [0.5]
    assert f"i{COUNT - 1}" in refused(shop.http.post(f"{shop.path}/items", json={"data": table}), 422)
    assert shop.items("popular") == []


def test_the_answer_has_only_its_own_roles_among_many_attributes(shop):
    shop.post("items", data=[{"item": "a"} | {f"spec_{at}": 7 for at in range(201)}])
    assert shop.post("items", data=[{"item": "a", "Spec_3": 8}])["schema"] == {"spec_3": "filter"}


def test_a_table_may_give_all_items_vectors_of_a_new_length(shop):
    shop.post("items", data=[{"item": f"i{at}", "embedding": [0.5, 0.25]} for at in range(COUNT)])
    vectors = {at: [0.9, 0.1, 0.0] if at in (0, COUNT - 1) else [0.0, 0.1, 0.9] for at in range(COUNT)}
    shop.post("items", data=[{"item": f"i{at}", "embedding": vector} for at, vector in vectors.items()])
    assert shop.items("similar", item="i0")[0] == f"i{COUNT - 1}"


def test_items_that_come_later_end_up_weighed_as_if_all_had_come_at_once(shop, http, name):
    def scores(one):
        return [entry["score"] for entry in one.post("similar", item="new0", n=60)["items"]]

    later = [{"item": f"new{at}", "title": "green matcha from estate 7"} for at in range(50)]
    (whole := Shop(http, f"{name}-whole").put(refit="manual")).post("items", data=rows() + later)
    shop.post("items", data=rows())
    shop.post("items", data=later)
    assert shop.items("similar", item="new0")[0].startswith("new")
    wait_for(lambda: scores(shop) == pytest.approx(scores(whole), abs=1e-5))
