import csv
import io

import numpy as np
import pytest

from recserve.data.cells.lists import parse_nested
from recserve.data.features.fit import fit_encoder
from recserve.data.inspection import inspect
from recserve.errors import Invalid
from recserve.schemas.base import TableRequest


def column_of(*cells):
    text = io.StringIO()
    csv.writer(text).writerows([("id", "x"), *((f"r{row}", cell) for row, cell in enumerate(cells))])
    return text.getvalue()


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        ("['quick', 'cold']", ["quick", "cold"]),
        ("""["kid's", 'a, b', None, nan]""", ["kid's", "a, b"]),
        ("['quick' 'cold'\n 'raw']", ["quick", "cold", "raw"]),
        ("array(['quick', 'cold'], dtype=object)", ["quick", "cold"]),
        ("[np.str_('quick'), np.str_('cold')]", ["quick", "cold"]),
        ("('quick', 'cold')", ["quick", "cold"]),
        ("{'quick', 'cold'}", ["quick", "cold"]),
        ('c("quick", "cold")', ["quick", "cold"]),
        ("{vegan,raw}", ["vegan", "raw"]),
        ("{vegan}", ["vegan"]),
        (r"""{"gluten free","5\" pan",kid's,NULL,007}""", ["gluten free", '5" pan', "kid's", "007"]),
        ("{{a,b},{c,d}}", ["a", "b", "c", "d"]),
        ("[vegan, gluten free]", ["vegan", "gluten free"]),
        ('[["Beauty","Nails"],["Caf\\u00e9"]]', ["Beauty", "Nails", "Café"]),
        ("[['Beauty', 'Nails']]", ["Beauty", "Nails"]),
        ("{}", []),
        ("[]", []),
    ],
)
def test_a_list_is_read_however_it_was_printed(read, cell, expected):
    table = read(column_of(cell, "", cell, "plain"))
    assert table.holds_lists("x")
    assert table.lists("x") == [expected, None, expected, ["plain"]]
    assert inspect(table, TableRequest())["sample"][0]["x"] == expected


@pytest.mark.parametrize(
    "cell",
    [
        "[REC]",
        "[New] Mug [blue]",
        "(500) Days of Summer",
        "{3F2504E0-4F89-11D3-9A0C-0305E82C3301}",
        "{{name}}",
        '{"berlin": 3}',
        "('tis the season)",
    ],
)
def test_other_text_in_brackets_is_no_list(read, cell):
    assert not read(column_of(cell, cell)).holds_lists("x")


def test_objects_are_parsed_and_code_is_not_run():
    assert parse_nested("{'berlin': 3, 'open': True}") == {"berlin": 3, "open": True}
    assert parse_nested("[{'id': 16, 'name': 'Animation'}]") == [{"id": 16, "name": "Animation"}]
    assert parse_nested("[len('abc')]") == ["len('abc')"]
    assert parse_nested("[" * 5000 + "]" * 5000) is None


@pytest.mark.parametrize(
    "write",
    [
        str,
        repr,
        lambda vector: str(vector[None]),
        lambda vector: str(list(vector)),
        lambda vector: str(tuple(vector.tolist())),
        lambda vector: repr(vector.astype(np.float32)),
        lambda vector: "{" + ",".join(map(str, vector)) + "}",
        lambda vector: "[" + ",".join(map(str, vector)) + "]",
    ],
)
@pytest.mark.parametrize("length", [3, 60])
def test_a_vector_is_read_however_it_was_printed(read, write, length):
    vectors = np.random.default_rng(0).normal(size=(4, length)).round(3)
    vectors[0, -1], vectors[1, 0] = 0, 1e-7
    table = read(column_of(*map(write, vectors)))
    assert table.kind("x") == "vector"
    np.testing.assert_allclose(table.vectors("x"), vectors, atol=1e-6)
    np.testing.assert_allclose(table.lists("x"), vectors, atol=1e-6)


def test_a_vector_that_numpy_cut_short_is_refused(read):
    table = read(column_of(*map(str, np.random.default_rng(0).normal(size=(2, 1536)))))
    assert table.kind("x") == "vector"
    with pytest.raises(Invalid, match="in place of some numbers"):
        table.vectors("x")


def test_an_accountants_negative_is_no_vector(read):
    assert read(column_of("(1,234.50)", "(3)")).numbers("x").tolist() == [-1234.5, -3]


def test_each_element_of_a_list_is_a_feature(read):
    table = read(column_of("{vegan,raw}", "{raw}", "{Raw,cold,vegan}", ""))
    encoded = fit_encoder(table, TableRequest(), "none", ["id"])
    assert encoded.encoder.feature_names == ["x=raw", "x=vegan", "x=cold"]
    assert encoded.matrix.tolist() == [[1, 1, 0], [1, 0, 0], [1, 1, 1], [0, 0, 0]]
    query = read([{"x": ["cold", "new"]}, {"x": "['vegan', 'raw']"}, {"x": "raw"}])
    assert encoded.encoder.read(query).tolist() == [[0, 0, 1], [1, 1, 0], [1, 0, 0]]
