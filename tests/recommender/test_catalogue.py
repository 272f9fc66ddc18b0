"""Catalogues that were built write by write, against plain Python and against those built at once."""

import pickle
import random

import numpy as np
import pytest

from recserve.recommender.rules import index, values
from recserve.recommender.rules.selections import Selection
from recserve.recommender.state.attributes import groups
from recserve.recommender.state.attributes.schema import Schema
from recserve.recommender.state.catalogue import Catalogue, Item, Status

ROLES = {"stock": "filter", "tags": "filter", "day": "filter", "parent_sku": "group"}
FILTERS = [
    ({"stock": {"gt": 2}}, lambda row: row.get("stock", 0) > 2),
    ({"stock": None}, lambda row: "stock" not in row),
    ({"tags": ["é", "b"]}, lambda row: bool({"é", "b"} & set(row.get("tags", ())))),
    ({"tags": {"not": "a"}, "stock": 1}, lambda row: "a" not in row.get("tags", ()) and row.get("stock") == 1),
    ({"day": {"gte": "2024-05", "lt": "2024-08-01"}}, lambda row: "2024-05" <= row.get("day", "") < "2024-08-01"),
    ({"$all": [{"stock": {"lt": 4}}, {"stock": {"gt": 1}}]}, lambda row: 1 < row.get("stock", 0) < 4),
]


def random_item(chance, number):
    row = {
        "stock": chance.randrange(6),
        "tags": chance.sample(["a", "ab", "b", "é"], chance.randrange(4)),
        "day": f"2024-{chance.randrange(1, 13):02}-{chance.randrange(1, 3):02}",
        "parent_sku": f"i{chance.randrange(60)}",
    }
    status = chance.choice([Status.LISTED] * 5 + [Status.HIDDEN])
    return Item(f"i{number}", {name: value for name, value in row.items() if chance.random() < 0.8}, status)


@pytest.mark.parametrize("seed", range(3))
def test_every_snapshot_filters_and_groups_the_items_that_it_had(seed, monkeypatch):
    monkeypatch.setattr(index, "_SPARE_ENTRIES", 5)
    monkeypatch.setattr(values, "_REMEMBERED", 10)
    monkeypatch.setattr(groups, "_MOST_RECENT", 7)
    chance = random.Random(seed)
    snapshots = [(Catalogue(schema=Schema(ROLES)), [])]
    for _ in range(150):
        catalogue, items = snapshots[-1]
        numbers = chance.sample(range(len(items)), min(len(items), 3)) + [len(items)] * (chance.random() < 0.4)
        written = {number: random_item(chance, number) for number in numbers}
        snapshots.append((catalogue.updated(written), list((dict(enumerate(items)) | written).values())))
        for catalogue, items in snapshots[-1], chance.choice(snapshots[-6:]), chance.choice(snapshots):
            check(catalogue, items, chance)
    check(pickle.loads(pickle.dumps(snapshots[100][0])), snapshots[100][1], chance)


def check(catalogue, items, chance):
    assert [catalogue[at] for at in range(len(catalogue))] == items
    (first, passes), (second, fails) = chance.sample(FILTERS, 2)
    found = Selection.available(catalogue).narrowed(first, "filter")
    expected = [at for at, (_, row, status) in enumerate(items) if status == Status.LISTED and passes(row)]
    assert (found.items.tolist(), found.count) == (expected, len(expected))
    assert found.narrowed(second, "filter", False).items.tolist() == [at for at in expected if not fails(items[at][1])]
    tags = [tag for at in expected for tag in items[at].attributes.get("tags", ())]
    assert catalogue.index("tags", "facets").counts(found.mask) == {tag: tags.count(tag) for tag in tags}
    parents = [row.get("parent_sku", id) for id, row, _ in items]
    for item in range(0, len(items), 7):
        variants = catalogue.groups.with_variants(np.array([item])) if catalogue.groups else [item]
        assert set(variants) == {at for at, parent in enumerate(parents) if parent == parents[item]}


def test_two_catalogues_made_from_one_each_have_only_their_own_values():
    first = Catalogue.of({"a": {"colour": "red"}, "b": {"colour": "red"}})
    later = {each: first.updated({0: Item("a", {"colour": each}, Status.LISTED)}) for each in ("green", "blue")}
    for own, catalogue in [*later.items(), ("red", first)]:
        for colour in later:
            assert Selection.available(catalogue).narrowed({"colour": colour}, "filter").count == (colour == own)


def test_a_write_that_changes_how_an_attribute_is_read_reaches_a_remembered_filter():
    before = Catalogue.of({"a": {"price": "1,200 €"}, "b": {"price": "3 €"}})
    after = before.updated({1: Item("b", {"price": "3,50 €"}, Status.LISTED)})
    cheap = [Selection.available(each).narrowed({"price": {"lt": 5}}, "filter") for each in (before, after)]
    assert [each.items.tolist() for each in cheap] == [[1], [0, 1]]
