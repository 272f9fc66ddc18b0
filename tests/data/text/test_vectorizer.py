import numpy as np
import polars as pl
from sklearn.feature_extraction.text import TfidfVectorizer

from recserve.data.text.vectorizer import TextVectorizer
from recserve.store.files.serialization import from_state, to_state


def test_agrees_with_scikit_learn():
    random = np.random.default_rng(0)
    texts = [" ".join(f"w{rank}" for rank in random.zipf(1.4, random.integers(30))) for _ in range(200)]
    vectorizer, matrix = TextVectorizer.fit(pl.Series(texts[:150]))
    oracle = TfidfVectorizer(sublinear_tf=True, vocabulary=vectorizer.written.series().to_list()).fit(texts[:150])
    stored = from_state(TextVectorizer, to_state(vectorizer))
    for ours, rows in ((matrix, texts[:150]), (stored.transform(texts[150:]), texts[150:])):
        assert (ours.dtype, ours.indices.dtype, ours.indptr.dtype) == (np.float32, np.int32, np.int32)
        np.testing.assert_allclose(ours.toarray(), oracle.transform(rows).toarray(), atol=1e-6)


def test_columns_are_named_as_most_often_written():
    vectorizer, _ = TextVectorizer.fit(pl.Series(["A study of the ponies", "Studies, Studies"]))
    assert vectorizer.written.series().to_list() == ["Studies", "ponies"]


def test_texts_without_terms_give_empty_rows():
    vectorizer, matrix = TextVectorizer.fit(pl.Series(["the", None]))
    assert matrix.shape == (2, 0)
    assert vectorizer.transform(["pony"]).shape == (1, 0)
