"""Where a source may be, and what may be in it."""

import os

import polars as pl
import pytest

from recserve.distributed.source.locations import list_files, permit
from recserve.distributed.source.parquet import FileRange
from recserve.errors import Conflict, Invalid
from tests.dask_cluster import DaskCluster
from tests.distributed.lakes import QUICK, events, ranking, upload, write
from tests.servers import Server, ok, refused

SETTING = "RECSERVE_DATA_LOCATIONS"


def fit(http, source, name="m"):
    return http.put(f"/v1/lfm/{name}", json={"source": str(source)} | QUICK)


@pytest.fixture(scope="module")
def outside(lake):
    """Good files in a folder whose name starts like that of the allowed one."""
    return write(lake.with_name(f"{lake.name}-private"), events(50))


def test_by_default_nothing_is_allowed(http, outside):
    assert SETTING in refused(fit(http, outside), 422)


@pytest.mark.parametrize(
    "source",
    [
        "{outside}",
        "file://{outside}",
        "{lake}/../{lake.name}-private",
        "{lake}*",
        "{lake}/*/../..",
        "{lake}/x::file://{outside}",
        "simplecache::{outside}",
        "{lake}/\0",
        "{lake.name}",
        "s3:/{lake}",
    ],
)
def test_no_spelling_leads_outside(alone, lake, outside, source):
    assert SETTING in refused(fit(alone, source.format(lake=lake, outside=outside)), 422)


@pytest.mark.parametrize("target", ["", "part-2.parquet"])
def test_no_link_leads_outside(remote, lake, outside, name, target):
    source = write(lake / name, events(50))
    (lake / name / "link").symlink_to(f"{outside}/{target}")
    assert SETTING in refused(fit(remote, source), 422)
    assert SETTING in refused(fit(remote, f"{source}/link"), 422)


@pytest.mark.parametrize(
    "source", ["s3://b/data2", "s3://b2/data", "s3://b", "s3://b/data/../x", "s3://b/data/x?versionId=1", "/b/data"]
)
def test_a_prefix_allows_only_what_is_below_it(source):
    assert permit("s3://b/data/2024/", ["s3://b/data/"]) == "s3://b/data/2024"
    with pytest.raises(Invalid, match=SETTING):
        permit(source, ["s3://b/data"])


def test_one_file_a_link_within_and_columns_in_folder_names(alone, lake, name):
    table = events(50).with_columns(rating=pl.int_range(pl.len()) % 5 + 1)
    table.write_parquet(lake / name, partition_by="rating")
    for file in (lake / name).rglob("*.parquet"):
        pl.read_parquet(file, hive_partitioning=False).drop("rating", strict=False).write_parquet(file)
    (lake / f"{name}-link").symlink_to(lake / name)
    data = ok(fit(alone, lake / f"{name}-link", name))["data"]
    assert (data["rows"], data["files"], data["columns"]["rating"]) == (len(table), 5, "rating")
    assert ok(fit(alone, file, name))["data"]["rows"] == len(pl.read_parquet(file))


@pytest.mark.parametrize(
    ("add", "status", "cause"),
    [
        (lambda path: path.write_text("user,item\n1,2\n"), 415, "'odd'"),
        (lambda path: pl.DataFrame({"user": ["a"], "thing": ["b"]}).write_parquet(path), 422, "'thing'"),
        (lambda path: pl.DataFrame({"user": [{"a": 1}], "item": ["b"]}).write_parquet(path), 422, "'user'"),
        (os.mkfifo, 422, "no regular file"),
        (lambda path: write(path / "_delta_log", events(9)), 422, "Delta Lake"),
        (
            lambda path: (write(path / "metadata", events(9)), (path / "metadata/v1.metadata.json").touch()),
            422,
            "Iceberg",
        ),
    ],
    ids=["no Parquet", "other columns", "other types", "a pipe", "a Delta table", "an Iceberg table"],
)
def test_a_file_that_does_not_belong_is_named(alone, lake, name, add, status, cause):
    source = write(lake / name, events(50))
    add(lake / name / "odd")
    assert cause in refused(fit(alone, source), status)


def test_ids_are_the_same_as_numbers_in_one_file_and_as_text_in_another(alone, lake, name):
    (lake / name).mkdir()
    for number, users in enumerate([[7, 8], ["7", "07"], [7.0, 9.0]]):
        pl.DataFrame({"user": users, "item": ["a", "b"]}).write_parquet(lake / name / f"{number}.parquet")
    ok(fit(alone, lake / name, name))
    assert ok(alone.get(f"/v1/lfm/{name}/factors?side=users"))["ids"] == ["7", "8", "07", "9"]


def test_a_source_without_rows_is_refused(alone, lake, name):
    assert "no files" in refused(fit(alone, lake / name), 422)
    assert "no rows" in refused(fit(alone, write(lake / name, events(9).clear())), 422)


def test_a_file_that_changes_during_the_fit_is_not_read_again(tmp_path):
    source = write(tmp_path / "rows", events(50), files=1)
    (file,) = list_files(source, [source])
    events(60).write_parquet(file.path)
    with pytest.raises(Conflict, match="changed"):
        FileRange(file, 0, 10).read(["user"])


def test_workers_read_a_bucket_that_the_server_has_no_keys_to(s3, http, lake, name, tmp_path):
    table, files = events(), s3.files()
    files.mkdir(name)
    files.put(write(lake / name, table), f"{name}/rows", recursive=True)
    files.pipe(f"{name}/rows-private/part.parquet", b"not to be read")
    ok(upload(http, f"/v1/lfm/{name}", table, **QUICK))
    settings = {"data_locations": f"s3://{name}/rows", "partition_rows": 4000}
    with (
        DaskCluster(1, environment=s3.environment) as cluster,
        Server(tmp_path, dask_scheduler=cluster.address, **settings) as server,
    ):
        assert ok(fit(server.http, f"s3://{name}/rows/", name))["data"]["files"] == 3
        assert ranking(server.http, name) == ranking(http, name)
        assert SETTING in refused(fit(server.http, f"s3://{name}/rows-private"), 422)
        assert "no files" in refused(fit(server.http, f"s3://{name}/rows/absent"), 422)
