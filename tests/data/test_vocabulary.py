import numpy as np
import pandas as pd
import polars as pl
import pytest

from recserve.data.factorizing import factorize
from recserve.data.vocabulary import Vocabulary
from recserve.kernels.pool import CACHED_ROWS

POOLS = {
    "words": ["é", "猫", "", "a b", "a"],
    "whole numbers": ["0", "10", "7", "99"],
    "large numbers": ["18446744073709551615", "1", "9007199254740993"],
    "integers": [5, -1, 2**40],
}


@pytest.mark.parametrize("pool", POOLS.values(), ids=POOLS)
@pytest.mark.parametrize("rows", [9, 5000])
def test_encoding_agrees_with_pandas(pool, rows):
    values = [pool[place] for place in np.random.default_rng(0).integers(len(pool), size=rows)]
    expected_codes, expected = pd.factorize(np.array(values, object))
    ids, codes = Vocabulary.encode(pl.Series(values))
    assert ids.series().to_list() == ids.take(range(len(ids))) == list(map(str, expected))
    assert codes.tolist() == expected_codes.tolist()
    assert (codes.dtype, codes.flags.writeable) == (np.int32, True)
    assert ids.find([*map(str, values), "unknown"]).tolist() == [*expected_codes, -1]


@pytest.mark.parametrize("dtype", [pl.Int64, pl.UInt32])
def test_small_integers_are_numbered_across_blocks(dtype):
    values = np.random.default_rng(0).integers(CACHED_ROWS, size=3 * CACHED_ROWS + 5)
    expected_codes, expected = pd.factorize(values)
    distinct, codes = factorize(pl.Series(values).cast(dtype))
    assert (distinct.dtype, distinct.to_list()) == (dtype, expected.tolist())
    assert np.array_equal(codes, expected_codes)


def test_many_texts_with_nulls_are_numbered_across_blocks():
    numbers = np.random.default_rng(0).integers(CACHED_ROWS, size=2 * CACHED_ROWS + 5)
    values = [f"a long id, number {number}" if number % 50 else None for number in numbers]
    expected_codes, expected = pd.factorize(np.array(values, object))
    distinct, codes = factorize(pl.concat([pl.Series(values[:999]), pl.Series(values[999:])], rechunk=False))
    assert distinct.to_list() == expected.tolist()
    assert np.array_equal(codes, expected_codes)


def test_texts_with_the_same_hash_stay_apart(monkeypatch):
    hashers = iter([lambda column, seed: column.str.len_bytes().cast(pl.UInt64), pl.Series.hash])
    monkeypatch.setattr(pl.Series, "hash", lambda column, seed: next(hashers)(column, seed))
    distinct, codes = factorize(pl.Series(["ab"] * 5000 + ["cd"]))
    assert (distinct.to_list(), codes[-2:].tolist()) == (["ab", "cd"], [0, 1])


@pytest.mark.parametrize("other", ["007", "+7", "7.0", " 7"])
def test_another_spelling_of_a_number_is_another_id(other):
    ids, codes = Vocabulary.encode(pl.Series(["7"] * 5000 + [other]))
    assert (ids.take([0, 1]), codes[-1]) == (["7", other], 1)


def test_numbered_ids_are_the_plain_numbers():
    ids = Vocabulary.numbered(12)
    assert [ids.get(id) for id in ("0", "11", "12", "01", "-1", "", "١")] == [0, 11, -1, -1, -1, -1, -1]
    assert (len(ids), ids[-1], ids.series()[3]) == (12, "11", "3")


def test_of_keeps_first_appearances():
    assert list(Vocabulary.of(["b", "a", "b"])) == list(Vocabulary.of(pl.Series(["b", "a", "b"]))) == ["b", "a"]
    assert Vocabulary.of([]).get("0") == -1
