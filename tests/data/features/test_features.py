import io

import numpy as np
import polars as pl
import pytest
from sklearn.preprocessing import MinMaxScaler, RobustScaler, StandardScaler

from recserve.data.features.fit import fit_encoder
from recserve.errors import Invalid
from recserve.schemas.base import TableRequest


def encode(table, scale="none", taken=(), **fields):
    return fit_encoder(table, TableRequest(**fields), scale, taken)


@pytest.mark.parametrize(
    ("scale", "scaler"), [("standard", StandardScaler), ("range", MinMaxScaler), ("robust", RobustScaler)]
)
def test_scalings_equal_scikit_learns(read, scale, scaler):
    points = np.random.default_rng(0).normal([0, 1.7e9, 5], [1, 3, 0], (101, 3))
    table = read(points.tolist())
    encoder = encode(table, scale).encoder
    np.testing.assert_allclose(encoder.transform(table), scaler().fit_transform(points), atol=1e-6)
    np.testing.assert_allclose(encoder.unscaled(encoder.transform(table)), points, rtol=1e-12)


def test_columns_that_are_no_features_are_left_out_and_named(read):
    rng = np.random.default_rng(0)
    rows = [
        {
            "n": row + 1,
            "Sample Number": int(rng.integers(1000)),
            "email": f"u{row}@example.com",
            "order_id": 7 * row,
            "store_id": row % 2,
            "country": "NO",
            "version": 2,
            "nothing": None,
            "remarks": "came in very late" if row % 9 == 0 else None,
            "price": int(rng.integers(1000)),
            "year": 1950 + row,
            "label": row % 3,
        }
        for row in range(60)
    ]
    table = read(rows)
    assert encode(table, taken=["label"]).encoder.feature_names == ["store_id=0", "store_id=1", "price", "year"]
    notes = "\n".join(table.notes)
    assert "'n', 'Sample Number', 'email', 'order_id' as a feature: it only identifies rows" in notes
    assert all(f"'{name}'" in notes for name in ("country", "version", "nothing", "remarks"))
    assert encode(table, feature_columns=["version", "n"]).encoder.feature_names == ["version", "n"]


@pytest.mark.parametrize("as_text", [False, True])
def test_a_record_number_is_left_out_wherever_it_stands(read, as_text):
    rows = [{"size": row % 7, "ticket": 1001 + row, "age": 18 + row, "time": 1700000000 + row} for row in range(40)]
    table = read(pl.DataFrame(rows).write_csv() if as_text else rows)
    assert encode(table).encoder.feature_names == ["size", "age", "time"]
    assert "'ticket' as a feature: it only identifies rows" in table.notes[0]


def test_a_file_without_a_header_is_judged_like_any_other_if_it_holds_words(read):
    table = read("".join(f"{row + 1},{'red' if row % 3 else 'blue'},,{row % 7}\n" for row in range(30)), header=False)
    assert [column.name for column in encode(table).encoder.columns] == ["1", "3"]


def test_invoice_numbers_are_no_features(read):
    table = read([{"price": row % 7, "InvoiceNo": 536000 + row // 3} for row in range(300)])
    assert encode(table).encoder.feature_names == ["price"]


def test_a_lone_column_of_short_phrases_is_text(read):
    assert encode(read(["red cat", "red dog", "bird"])).encoder.text_columns


@pytest.mark.parametrize("layout", ["columns", "lists", "array"])
def test_float32_features_can_stay_narrow(read, layout):
    points, file = np.random.default_rng(0).normal(size=(3000, 100)).astype(np.float32), io.BytesIO()
    points[[0, 2500]] = np.nan
    if layout == "array":
        np.save(file, points)
    elif layout == "lists":
        lists = [None if np.isnan(row[0]) else row for row in points.tolist()]
        pl.DataFrame({"e": pl.Series(lists, dtype=pl.List(pl.Float32))}).write_parquet(file)
    else:
        pl.DataFrame(points).fill_nan(None).write_parquet(file)
    table = read(file.getvalue())
    wide, narrow = (fit_encoder(table, TableRequest(), "standard", narrow=narrow) for narrow in (False, True))
    assert (wide.matrix.dtype, narrow.matrix.dtype) == (np.float64, np.float32)
    for encoded in (wide, narrow):
        np.testing.assert_array_equal(
            encoded.matrix, np.where(np.isnan(points), wide.encoder.statistics.median, points)
        )
        np.testing.assert_allclose(encoded.encoder.statistics.deviation, np.nanstd(points.astype(float), axis=0))


@pytest.mark.parametrize("repeats", [1, 200])
def test_categories_dates_vectors_and_empty_cells(read, repeats):
    csv = 'size,colour,day,v\n1,red,1970-01-02,"[1,2]"\n,blue,,\n1,red,1970-01-02,"[1,2]"\n9,NA,1970-01-04,"[5,6]"\n'
    encoded = encode(read(csv))
    assert encoded.encoder.feature_names == ["size", "colour=red", "colour=blue", "day", "v[0]", "v[1]"]
    assert encoded.matrix[1].tolist() == [1, 0, 1, 86400, 1, 2]
    rows = [{"v": None, "day": None, "Colour": colour, "size": None} for colour in (" blue", "green")] * repeats
    assert encoded.encoder.read(read(rows)).tolist() == [[1, 0, 1, 86400, 1, 2], [1, 0, 0, 86400, 1, 2]] * repeats
    with pytest.raises(Invalid, match="lists of 3 numbers"):
        encoded.encoder.read(read([rows[0] | {"v": [1, 2, 3]}]))


def test_a_category_has_a_bounded_width(read):
    table = read([{"city": f"c{row % 300}" if row % 5 else "capital"} for row in range(3000)])
    names = encode(table).encoder.feature_names
    assert (len(names), names[0]) == (64, "city=capital")


def test_a_vector_is_scaled_as_one_column(read):
    vectors = np.random.default_rng(0).normal(0, [1, 10], (50, 2))
    table = read([{"v": vector} for vector in vectors.tolist()])
    variances = encode(table, "standard").encoder.transform(table).var(axis=0)
    np.testing.assert_allclose(variances, vectors.var(axis=0) / vectors.var(axis=0).sum())


def test_rows_without_names_may_leave_out_the_target(read):
    encoder = encode(read([[1, 0, 2], [3, 1, 5]]), taken=["1"]).encoder
    assert encoder.read(read([[7, 8]])).tolist() == encoder.read(read([[7, 0, 8]])).tolist() == [[7, 8]]


def test_extreme_numbers_stay_finite_or_are_refused(read):
    encoder = encode(read([[1e-200, 1e100], [3e-200, -1e100]]), "standard").encoder
    assert np.isfinite(encoder.transform(read([[1e100, 1e100]])) ** 2).all()
    with pytest.raises(Invalid, match=r"'1' has -1e\+300 in row 2"):
        encoder.read(read([[0, 0], [0, -1e300]]))


def test_text_columns_stay_sparse(read):
    table = read([{"title": "Red apples", "body": None, "x": 1}, {"title": "Pears", "body": "green pears", "x": 2}])
    encoded = encode(table, text_columns=["title", "body"])
    assert (encoded.matrix.shape, encoded.text.shape) == ((2, 1), (2, 4))
    assert (encoded.encoder.read_text(table) != encoded.text).nnz == 0


def test_a_table_without_features_is_refused(read):
    with pytest.raises(Invalid, match="feature_columns"):
        encode(read([{"id": 1, "label": 2}]), taken=["id", "label"])
    with pytest.raises(Invalid, match="every cell"):
        encode(read([[None], [None]]))


@pytest.mark.parametrize("repeats", [2, 100])
def test_a_category_is_the_same_in_any_letter_case(read, repeats):
    encoder = encode(read([{"plan": plan} for plan in ["Free", "free", "FREE", "Équipe"] * 3])).encoder
    assert encoder.feature_names == ["plan=Free", "plan=Équipe"]
    asked = read([{"plan": plan} for plan in ["fReE", "ÉQUIPE", "other"] * repeats])
    np.testing.assert_allclose(
        encoder.unscaled(encoder.transform(asked)), [[1, 0], [0, 1], [0, 0]] * repeats, atol=1e-9
    )
