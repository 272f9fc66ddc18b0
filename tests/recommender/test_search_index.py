"""Forgiving matching on a catalogue, and its index under writes and merges."""

import random

import numpy as np
import pytest

from recserve.data.text.analyzer import Analyzer
from recserve.families.tfidf.matching.query import read_texts, read_words
from recserve.recommender.search import index as indexing
from recserve.recommender.search.index import SearchIndex
from recserve.recommender.state.catalogue import Catalogue, Item, Status

TITLES = [
    "Amélie (2001)", "L'Oréal Paris Shampoo", "Spider-Man 2", "Eyeshadow palette", "Eye shadow brush", "Up (2009)",
    "Knocked Up", "Upgrade", "It", "Matrix, The (1999)", "Matrix Reloaded, The", "Penne pasta", "Tomato paste",
    "Red mug", "Red bag and blue mug", "Blue mugs", "Smørrebrød", "iPhone 15 case", "iPhone 14 case", "智能手机 黑色",
    "红色连衣裙", "Grey sofa", "Television stand", "300 (2007)", "Dr. Scholl's insoles", "Moisturizing conditioner",
]  # fmt: skip
SYNONYMS = [["sofa", "couch"], ["tv", "television", "flat screen"]]


def ranked(index, catalogue, query, complete=False):
    found = index.match(catalogue, query)
    order = np.argsort(-found.scores, kind="stable")
    return [catalogue.ids[found.items[at]] for at in order if found.complete[at] or not complete]


@pytest.fixture(scope="module")
def titles():
    catalogue = Catalogue.of({f"{300 + at}": {"title": title} for at, title in enumerate(TITLES)})
    index = SearchIndex.of(catalogue, SYNONYMS)
    return lambda query: [TITLES[int(id) - 300] for id in ranked(index, catalogue, query)]


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("amelie", ["Amélie (2001)"]),
        ("AME\u0301LIE", ["Amélie (2001)"]),
        ("smorrebrod", ["Smørrebrød"]),
        *[
            (query, ["L'Oréal Paris Shampoo"])
            for query in ("loreal", "l’oreal", "l oreal", "oreal", "shampo", "sahmpoo")
        ],
        *[(query, ["Dr. Scholl's insoles"]) for query in ("scholls", "scholl", "drscholl's")],
        *[(query, ["Spider-Man 2"]) for query in ("spiderman", "spider man", "spiderma")],
        ("eyeshadow", ["Eyeshadow palette", "Eye shadow brush"]),
        ("eye shadows palette", ["Eyeshadow palette", "Eye shadow brush"]),
        *[(query, ["Moisturizing conditioner"]) for query in ("konditioner", "condishoner ", "moistir", "cond")],
        ("cond ", []),
        ("up", ["Up (2009)", "Knocked Up", "Upgrade"]),
        ("It", ["It"]),
        ("the matrix", ["Matrix, The (1999)", "Matrix Reloaded, The"]),
        ("pasta", ["Penne pasta"]),
        ("tomato pasta", ["Tomato paste", "Penne pasta"]),
        ("red mug", ["Red mug", "Red bag and blue mug", "Blue mugs"]),
        ("iphone15", ["iPhone 15 case"]),
        ("2002", []),
        ("手机", ["智能手机 黑色"]),
        ("黑色手机", ["智能手机 黑色"]),
        ("裙", ["红色连衣裙"]),
        ("couches", ["Grey sofa"]),
        ("flat screen stand", ["Television stand"]),
        ("301", ["L'Oréal Paris Shampoo"]),
        ("300", ["300 (2007)", "Amélie (2001)"]),
        *[(query, []) for query in ("?!", "xyzzy", "\0", "a" * 5000, "\u0301")],
    ],
)
def test_what_a_query_finds(titles, query, expected):
    assert titles(query) == expected


def test_french_titles_are_found_without_their_apostrophes():
    titles = ["L'Oréal crème de la nuit pour le visage", "Eau de toilette pour les hommes et les femmes"]
    catalogue = Catalogue.of({str(at): {"title": title} for at, title in enumerate(titles)})
    index = SearchIndex.of(catalogue)
    assert index.analyzer.language == "french"
    assert [ranked(index, catalogue, query, True) for query in ("loreal", "l'oreal cremes")] == [["0"], ["0"]]


def test_a_title_counts_more_than_content_and_other_roles_count_nothing():
    catalogue = Catalogue.of(
        {
            "content": {"title": "Jug", "tags": ["kitchen", ["teapot"]]},
            "title": {"title": "A very large brown glazed teapot with a lid and a strainer", "tags": []},
            "filter": {"title": "Cup", "url": "https://example.com/teapot"},
        }
    )
    assert ranked(SearchIndex.of(catalogue), catalogue, "teapot") == ["title", "content"]


def test_a_slip_in_the_catalogue_does_not_hide_the_common_word():
    catalogue = Catalogue.of({str(at): {"title": "dry shampoo" if at else "dry shanpoo"} for at in range(30)})
    found = ranked(SearchIndex.of(catalogue), catalogue, "shanpoo")
    assert (found[0], len(found)) == ("0", 30)


def test_every_single_edit_is_forgiven():
    draw = random.Random(0)
    words = ["".join(draw.choices("abcdeflmnop", k=draw.randint(6, 12))) for _ in range(300)]
    catalogue = Catalogue.of({f"#{word}": {"title": word} for word in words})
    index = SearchIndex.of(catalogue)
    for word in words:
        at = draw.randrange(len(word) - 1)
        for middle in ("z" + word[at + 1], word[at + 1], "z" + word[at : at + 2], word[at + 1] + word[at]):
            assert f"#{word}" in ranked(index, catalogue, word[:at] + middle + word[at + 2 :])


@pytest.mark.parametrize("seed", range(4))
def test_writes_and_late_merges_answer_as_a_fresh_index_and_as_sets_of_words(seed, monkeypatch):
    monkeypatch.setattr(indexing, "RECENT_ITEMS", 4)
    draw, words = random.Random(seed), ["red", "blue", "green", "mug", "bag", "lamp", "wool", "tin"]

    def item(number):
        values = {"title": " ".join(draw.sample(words, 3)), "brand": draw.choice(words)} if draw.random() < 0.9 else {}
        return Item(f"i{number}", values, Status.LISTED if draw.random() < 0.9 else Status.HIDDEN)

    catalogue = Catalogue.of({"i0": {"title": "red mug", "brand": "tin"}})
    index, merge, merged, most_segments = SearchIndex.of(catalogue), None, 0, 0
    for _ in range(60):
        size = len(catalogue)
        numbers = [*draw.sample(range(size), min(size, draw.randrange(3))), *range(size, size + draw.randrange(4))]
        if numbers:
            before, catalogue = catalogue, catalogue.updated({number: item(number) for number in numbers})
            index = index.with_items(before, catalogue, numbers)
        if merge and draw.random() < 0.4:
            index, merge, merged = index.with_merge(catalogue, merge), None, merged + 1
        merge, most_segments = merge or index.merge(catalogue), max(most_segments, len(index.segments))
        asked = draw.sample(words, 2)
        found, fresh = (each.match(catalogue, " ".join(asked)) for each in (index, SearchIndex.of(catalogue)))
        assert found.items.tolist() == fresh.items.tolist()
        assert found.scores == pytest.approx(fresh.scores)
        held = [
            set(asked).intersection(" ".join(catalogue.attributes[at].values()).split()) for at in range(len(catalogue))
        ]
        shown = np.flatnonzero(catalogue.available).tolist()
        assert found.items.tolist() == [at for at in shown if held[at]]
        assert found.items[found.complete].tolist() == [at for at in shown if len(held[at]) == 2]
        assert found.scores[found.complete].min(initial=np.inf) > found.scores[~found.complete].max(initial=0)
    assert merged
    assert most_segments > 2


def test_a_deferred_index_answers_as_a_fresh_one_before_and_after_its_merge(monkeypatch):
    monkeypatch.setattr(indexing, "SLOW_TO_INDEX", 200)
    opened = Catalogue.of({str(at): {"title": f"the red mugs of shelf {at}"} for at in range(300)})
    written = {7: Item("7", {"title": "blue jugs"}, Status.LISTED), 300: Item("x", {"title": "mugs"}, Status.LISTED)}
    catalogue = opened.updated(written)
    deferred = SearchIndex.deferred(opened, [["cup", "mug"]]).with_items(opened, catalogue, written)
    assert deferred.mergeable()
    merged, fresh = (
        deferred.with_merge(catalogue, deferred.merge(catalogue)),
        SearchIndex.of(catalogue, [["cup", "mug"]]),
    )
    assert (deferred.backlog is None, merged.backlog is None, merged.mergeable()) == (False, True, ())
    for query, total in ("cups", 300), ("jug ", 1), ("red", 299):
        expected = ranked(fresh, catalogue, query)
        assert ranked(deferred, catalogue, query) == ranked(merged, catalogue, query) == expected
        assert len(expected) == total


def test_the_words_of_a_query_without_punctuation_are_those_of_the_tokenizer():
    draw, words = random.Random(0), ["The", "MUGS", "4K", "a1b2", "007", "is", "running", "", "x"]
    for language in ("english", "turkish", "french", "none"):
        analyzer = Analyzer.choose(None, language=language)
        texts = [" ".join(draw.choices(words, k=4)) for _ in range(30)]
        assert [read_words(analyzer, text) for text in texts] == read_texts(analyzer, texts)


def test_a_write_indexes_only_the_texts_that_it_changes():
    catalogue = Catalogue.of({str(at): {"title": f"mug {at}", "price": 1} for at in range(300)})
    index = SearchIndex.of(catalogue)
    cheaper = catalogue.updated({7: Item("7", {"title": "mug 7", "price": 0.5}, Status.HIDDEN)})
    assert index.with_items(catalogue, cheaper, [7]) is index
    renamed = cheaper.updated({8: Item("8", {"title": "jug", "price": 1}, Status.LISTED)})
    first, recent = index.with_items(cheaper, renamed, [8]).segments
    assert (first.words is index.segments[0].words, recent.items.tolist()) == (True, [8])
    assert ranked(index, catalogue, "jug") == []
