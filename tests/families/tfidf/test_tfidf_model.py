import pickle
from dataclasses import replace

import numpy as np
import pytest

from recserve.data.table.json_rows import read_rows
from recserve.families.tfidf import fit as fitting
from recserve.families.tfidf.family import FAMILY
from recserve.kernels.pool import use_threads
from recserve.kernels.progress import SILENT
from recserve.schemas.tfidf import TfidfFit
from recserve.settings import Limits
from recserve.store.files.serialization import to_state

VOCABULARY = 300


def fit(texts, **params):
    request = TfidfFit(data=texts, **params)
    return FAMILY.fit(read_rows(texts, request, Limits()), request, SILENT)


def spell(ranks):
    return " ".join(f"w{rank}" for rank in ranks)


def zipf_documents(count, longest, seed=0):
    random = np.random.default_rng(seed)
    return [(VOCABULARY ** random.random(length)).astype(int) for length in random.integers(1, longest, count)]


def bm25(counts, lengths):
    holders = (counts > 0).sum(0)
    saturation = counts * 2.5 / (counts + 1.5 * (0.25 + 0.75 * lengths / lengths.mean()))
    return saturation * np.log(1 + (len(counts) - holders + 0.5) / (holders + 0.5))


@pytest.fixture(scope="module", params=["bm25", "classic"])
def indexed(request):
    """A model with more documents than the kernel sums at once, and its weights worked out densely."""
    documents = zipf_documents(20_000, 15)
    counts = np.array([np.bincount(document, minlength=VOCABULARY) for document in documents])
    lengths, holders = counts.sum(1, keepdims=True), (counts > 0).sum(0)
    if request.param == "classic":
        weights = counts / lengths * np.log10((len(counts) + 1) / (holders + 1))
    else:
        weights = bm25(counts, lengths)
    return fit(list(map(spell, documents)), weighting=request.param, phrases=False).model, weights


def assert_best(hits, scores, n):
    ids = [int(hit["id"]) for hit in hits]
    assert len(set(ids)) == len(ids)
    np.testing.assert_allclose([hit["score"] for hit in hits], scores[ids], rtol=1e-5)
    np.testing.assert_allclose(scores[ids], np.sort(scores[scores > 0])[::-1][:n], rtol=1e-5)
    assert hits == sorted(hits, key=lambda hit: (-hit["score"], int(hit["id"])))


@pytest.mark.parametrize("n", [1, 10, 500])
def test_pruned_search_is_exact(indexed, n):
    model, weights = indexed
    queries = zipf_documents(100, 8, seed=1)
    for query, hits in zip(queries, model.search(list(map(spell, queries)), n, feedback=False), strict=True):
        assert_best(hits, weights[:, query].sum(1), n)


def test_similar_is_the_cosine(indexed):
    model, weights = indexed
    unit = weights / np.linalg.norm(weights, axis=1, keepdims=True)
    for document in (0, 9000, 19_999):
        cosines = unit @ unit[document]
        cosines[document] = 0
        assert_best(model.similar(str(document), 10), cosines, 10)


def test_single_word_keywords_are_the_highest_weights(indexed):
    model, weights = indexed
    for row, found in zip(weights, model.fitted_keywords(list(map(str, range(50))), 3), strict=False):
        weighed = [row[int(keyword["term"][1:])] for keyword in found]
        np.testing.assert_allclose([keyword["score"] for keyword in found], weighed)
        np.testing.assert_allclose(weighed, np.sort(row[row > 0])[::-1][:3])


def test_feedback_keeps_the_first_hit_and_one_order_for_every_n(indexed):
    model, _ = indexed
    queries = list(map(spell, zipf_documents(50, 8, seed=2)))
    plain, short, long = (model.search(queries, n, feedback) for n, feedback in ((1, False), (5, True), (80, True)))
    assert [hits[0]["id"] for hits in plain] == [hits[0]["id"] for hits in short]
    assert short == [hits[:5] for hits in long]


def test_feedback_prefers_the_sense_of_the_first_hits():
    texts = ["jaguar jaguar jungle prey", "jaguar engine dealer", "jaguar jungle prey river"]
    model = fit([*texts, "engine oil", "dealer price", "river boat"]).model
    orders = [[hit["id"] for hit in model.search(["jaguar"], 3, feedback)[0]] for feedback in (False, None)]
    assert orders == [["0", "1", "2"], ["0", "2", "1"]]


@pytest.fixture(scope="module")
def touching():
    """Words that only a zero-width space parts, and the BM25 weights of words and of neighbouring pairs."""
    documents = [document % 30 for document in zipf_documents(3000, 15)]
    counts = np.array([np.bincount(with_pairs(document), minlength=31 * 30) for document in documents])
    weights = bm25(counts, np.array([[len(document)] for document in documents]))
    return fit(list(map(spell_touching, documents)), phrases=False).model, weights


def spell_touching(ranks):
    return spell(ranks).replace(" ", "\u200b")


def with_pairs(ranks):
    return np.r_[ranks, 30 * (ranks[:-1] + 1) + ranks[1:]]


def test_words_that_touch_are_searched_for_in_pairs_too(touching):
    model, weights = touching
    queries = [query % 30 for query in zipf_documents(100, 8, seed=1)]
    for query, hits in zip(queries, model.search(list(map(spell_touching, queries)), 10, False), strict=True):
        assert_best(hits, weights[:, with_pairs(query)].sum(1), 10)


def test_pairs_are_not_terms_and_do_not_count_in_similarity(touching):
    model, weights = touching
    assert {each["term"] for each in model.terms(0, 1000)} == {f"w{rank}" for rank in range(30)}
    assert len(model.plot()[0].labels) == 20
    unit = weights[:, :30] / np.linalg.norm(weights[:, :30], axis=1, keepdims=True)
    assert_best(model.similar("0", 10), np.r_[0, unit[1:] @ unit[0]], 10)


def test_a_chinese_name_that_the_dictionary_lacks_is_found_whole_first_and_then_apart():
    model = fit(["鑫，喵", "今天下午我们参观了鑫喵总部", *["明天的天气很好，我们去公园散步"] * 10]).model
    assert [hit["id"] for hit in model.search(["鑫喵"], 20)[0]] == ["1", "0"]
    assert [hit["id"] for hit in model.search(["鑫 喵"], 20)[0]] == ["0", "1"]


@pytest.fixture(scope="module")
def prose():
    subjects = ["solar panels", "heat pumps", "wind turbines", "storage batteries", "smart meters"]
    places = ["farm", "school", "harbour", "clinic", "library", "factory"]
    pattern = "The {1} installed {0} in spring. We show that {0} reduce the bill of a {1}, and the staff like the {0}."
    pairs = [(subject, place) for subject in subjects for place in places]
    return fit([pattern.format(*pair) for pair in pairs]), [subject for subject, _ in pairs]


def terms(model, text, n=10):
    return [keyword["term"] for keyword in model.keywords([text], n)[0]]


def test_a_texts_subject_comes_first_and_is_not_repeated(prose):
    fitted, subjects = prose
    for subject, found in zip(subjects, fitted.model.fitted_keywords(list(map(str, range(30))), 10), strict=True):
        assert found[0]["term"] == subject
        assert not set(subject.split()) & {keyword["term"] for keyword in found}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("New York", {"New York"}),
        ("Apollo 13 (1995)", {"Apollo 13"}),
        ("We propose end-to-end encryption for TCP/IP.", {"end-to-end encryption", "TCP/IP"}),
        ("Write to ann@example.org about granite and/or marble", {"granite", "marble"}),
        ("Granite: od6YZrCCHarNRS024E", {"Granite"}),
        ("heat\npumps\nGranite", {"heat pumps", "Granite"}),
        ("本文提出了神经网络的故障诊断", {"神经网络", "故障诊断"}),
        ("Good times", {"Good", "times"}),
    ],
)
def test_keyphrases_read_as_written(prose, text, expected):
    assert set(terms(prose[0].model, text)) == expected


def test_stored_roles_give_the_keywords_that_reading_each_word_gives():
    texts = [f"The Apollo {n} crew quickly tested new solar panels, and NASA studied lunar dust." for n in range(30)]
    model, asked = fit(texts).model, ["NASA tested lunar rovers near the Apollo 11 site, using new solar panels."]
    (found,) = model.keywords(asked, 10)
    assert len(found) > 2
    assert replace(model, usage=replace(model.usage, roles=None)).keywords(asked, 10) == [found]


def test_fewer_keywords_are_the_first_of_more():
    texts = list(map(spell, np.random.default_rng(0).integers(12, size=(30, 200))))
    model = fit(texts).model
    for n in (1, 3, 8):
        assert model.keywords(texts, n) == [found[:n] for found in model.keywords(texts, 1000)]


def test_search_reads_all_of_a_text_too_long_for_keyphrases():
    fitted = fit(["granite, " * 200_000 + "marble", "slate"])
    assert terms(fitted.model, "granite, " * 200_000 + "marble") == ["granite"]
    assert [hit["id"] for hit in fitted.model.search(["marble"], 2)[0]] == ["0"]
    assert any("200,000 words" in note for note in fitted.data["notes"])


def test_the_card_says_when_search_is_no_better_than_the_baseline():
    unrelated = fit([spell(range(start, start + 30)) for start in range(0, 1200, 30)])
    assert unrelated.metrics["mrr"] == unrelated.metrics["baseline_mrr"] == 0
    assert "no better" in unrelated.summary
    echoing = fit([spell([*range(start, start + 15)] * 2) for start in range(0, 1200, 30)])
    assert echoing.metrics["mrr"] == 1


def test_terms_outside_the_tested_sample_do_no_harm():
    texts = [spell([*range(start, start + 15)] * 2) for start in range(0, 1200, 30)]
    assert fit(["granite", *texts, "marble"]).metrics["mrr"] == 1
    assert fit(["granite " + "the " * 30] * 30).metrics["mrr"] == 0


def test_threads_change_no_bit_of_a_large_model(monkeypatch):
    monkeypatch.setattr(fitting, "_PHRASE_WORDS", 200_000)
    texts = list(map(spell, zipf_documents(6000, 200)))
    try:
        use_threads(1)
        one = fit(texts)
        use_threads(2)
        two = fit(texts)
    finally:
        use_threads()
    assert any("sample" in note for note in one.data["notes"])
    assert pickle.dumps(to_state(one.model)) == pickle.dumps(to_state(two.model))
