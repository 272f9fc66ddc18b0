"""Long JSON bodies are read by column. The oracle is the standard library's parser."""

import json
import random

import numpy as np
import pytest

from recserve.data.formats import json_columns
from recserve.data.formats.json_columns import SHORTEST_BODY, parse_table_body
from recserve.settings import Limits
from tests.servers import ok, refused

CELLS = (
    lambda draw: draw.randint(-(10**14), 10**14),
    lambda draw: draw.choice([7, 2**53 + 1, 2**63 - 1, -(2**63), None]),
    lambda draw: draw.choice([0, 3, -0.0, 1e-7, 2.5e22, draw.gauss(0, 1), None]),
    lambda draw: draw.choice(["", " a, b ", "null", "007", "é中", "]}", "],[", "], [", None]),
    lambda draw: draw.choice([True, False, None]),
    lambda draw: [draw.random(), draw.randint(0, 9)],
    lambda draw: None,
)


def body(draw):
    columns = draw.choices(CELLS, k=draw.randint(1, 4))
    rows = [[cell(draw) for cell in columns] for _ in range(draw.randint(2, 5))]
    if draw.random() < 0.5:
        rows = [{f'c{at}: "1"': cell for at, cell in enumerate(row)} for row in rows]
    style = draw.choice([{}, {"indent": 2}, {"separators": (",", ":")}])
    return json.dumps({"k": 1, "data": rows, "seed": [[2], [0.5], ["x"], [3]]}, ensure_ascii=False, **style).encode()


def read(text):
    if (fields := parse_table_body(text, Limits())) is None:
        return None
    columns = fields["data"]
    return fields | {"data": columns.frame.to_dicts() if columns.named else list(map(list, columns.frame.rows()))}


@pytest.fixture(params=[1 << 20, 9], ids=["one block", "many blocks"])
def blocks(request, monkeypatch):
    monkeypatch.setattr(json_columns, "_BLOCK_BYTES", request.param)


@pytest.mark.usefixtures("blocks")
def test_rows_that_are_alike_are_read_as_the_standard_parser_reads_them():
    draw = random.Random(0)
    for text in (body(draw) for _ in range(200)):
        assert read(text) == json.loads(text), text


@pytest.mark.usefixtures("blocks")
def test_a_damaged_body_is_never_misread():
    draw, accepted = random.Random(1), 0
    for _ in range(700):
        text = body(draw)
        at = draw.randrange(len(text))
        text = text[:at] + draw.choice([b"", *(bytes([c]) for c in b'0-+.e,"\\[]{}:n\n\xff')]) + text[at + 1 :]
        for damaged in (text, text[:at]):
            if (found := read(damaged)) is not None:
                accepted += 1
                assert found == json.loads(damaged), damaged
    assert accepted > 50


@pytest.mark.parametrize(
    "text",
    [
        '{"other": {"data": [[1], [2]]}, "data": [[3], [4]] }',
        '{"data": [[1], [2]], "data": [[3], [4]] }',
        '{"data": [{"a": 1, "a": 2}, {"a": 1, "a": 2}] }',
        '{"data": [[1], ["one"]] }',
        '{"data": [[1], [12345678901234567890]] }',
        '{"data": [[0.5], [9007199254740993]] }',
        '{"data": [[1], [1e999]] }',
        '{"data": [{"a": {"b": 1}}, {"a": {"b": 2}}] }',
        '{"data": [[1], [2],] }',
    ],
)
def test_other_bodies_are_left_to_the_general_parser(text):
    assert read(text.encode()) is None


def test_a_long_body_fits_the_same_model_by_either_path(http, name):
    points = np.random.default_rng(0).normal(size=(4000, 2)).tolist()
    rows = [
        {"id": f"r{at}", "x": x, "y": y, "plan": ["free", "plus", None][at % 3]} for at, (x, y) in enumerate(points)
    ]
    alike = json.dumps({"k": 3, "data": rows})
    assert len(alike) > SHORTEST_BODY
    url, answers = f"/v1/kmeans/{name}", []
    for text in (alike, alike.replace('"r9",', '"r9" ,')):
        card = ok(http.put(url, content=text, headers={"content-type": "application/json"}))
        answers.append([card["data"], card["metrics"], ok(http.get(f"{url}/assignments")) | {"version": 0}])
    assert answers[0] == answers[1]
    rows[3000]["id"] = None
    assert "row 3001" in refused(http.put(url, json={"data": rows}), 422)
