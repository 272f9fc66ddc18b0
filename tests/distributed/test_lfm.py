"""ALS on partitioned Parquet gives what an upload of the same rows gives."""

import numpy as np
import polars as pl
import pytest

from recserve.distributed.executor import Executor
from recserve.distributed.fit import fit_source
from recserve.families.lfm.inputs import weighting
from recserve.families.lfm.ranking import tuning
from recserve.kernels.progress import SILENT
from recserve.schemas.lfm import LfmFit
from recserve.settings import Settings
from tests.distributed.lakes import QUICK, events, ranking, rich_events, rounded, told, upload, write
from tests.servers import ok, refused


def few_repeats():
    """Only the first users repeat, so most partitions have no weights of their own."""
    table = events().unique(maintain_order=True).sort("user", maintain_order=True)
    return pl.concat([table, table.head(30)])


def numbers_for_ids():
    return events().with_columns(pl.col("user").cast(pl.Int64)).unique(maintain_order=True)


@pytest.mark.parametrize(
    ("rows", "fields"),
    [(events, {}), (rich_events, {"task": "ranking"}), (few_repeats, QUICK), (numbers_for_ids, QUICK | {"seed": 3})],
    ids=["chosen", "every role", "few repeats", "numbers"],
)
def test_a_source_equals_an_upload(remote, alone, http, lake, name, rows, fields):
    table, path = rows(), f"/v1/lfm/{name}"
    expected, source = ok(upload(http, path, table, **fields)), write(lake / name, table)
    for each in (remote, alone):
        card = ok(each.put(path, json={"source": source} | fields))
        assert (card["data"]["source"], card["data"]["files"]) == (source, 3)
        assert card["data"]["partitions"] >= 3
        assert told(card) == rounded(told(expected))
        assert ranking(each, name) == ranking(http, name)


def test_the_samples_of_large_data_do_not_depend_on_the_partitions(monkeypatch, tmp_path):
    monkeypatch.setattr(tuning, "_MOST_PAIRS", 2000)
    monkeypatch.setattr(tuning, "_MOST_USERS", 100)
    monkeypatch.setattr(weighting, "_MOST_SAMPLED", 1100)
    request = LfmFit(source=write(tmp_path / "rows", rich_events()), factors=8)
    whole, cut = (
        fit_source(request, Settings(data_locations=str(tmp_path), partition_rows=rows), Executor(), SILENT)
        for rows in (10**6, 1300)
    )
    assert any("sample of the users" in note for note in cut.data["notes"])
    assert cut.data.pop("partitions") > whole.data.pop("partitions") == 1
    assert (cut.params, cut.data, cut.model.damping) == (whole.params, whole.data, whole.model.damping)
    assert np.array_equal(cut.model.ranking.users, whole.model.ranking.users)


def test_ratings_from_a_source_only_rank_and_the_card_says_so(alone, lake, name):
    card = ok(alone.put(f"/v1/lfm/{name}", json={"source": write(lake / name, rich_events())} | QUICK))
    assert card["params"]["task"] == "ranking"
    assert any("only ranks" in note for note in card["data"]["notes"])


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"task": "both"}, "task: both"),
        ({"solver": "sgd"}, "solver: sgd"),
        ({"biases": True}, "`biases`"),
        ({"data": [{"user": 1, "item": 2}]}, "not both"),
        ({"matrix": [[1]]}, "`matrix`"),
        ({"user_column": "who"}, "no column 'who'"),
    ],
)
def test_what_a_source_cannot_do_is_refused(remote, lake, name, fields, cause):
    source = write(lake / name, events(50))
    assert cause in refused(remote.put(f"/v1/lfm/{name}", json={"source": source} | fields), 422)


def test_a_bad_cell_is_named_by_its_file_and_row(remote, lake, name):
    table = events()
    source = write(lake / name, table)
    table.head(5).with_columns(item=pl.Series(["a", "b", "c", None, "e"])).write_parquet(lake / name / "z.parquet")
    assert "row 4 of 'z.parquet'" in refused(remote.put(f"/v1/lfm/{name}", json={"source": source}), 422)
