"""The machinery of the benchmarks, without the peers' libraries."""

from dataclasses import replace

import polars as pl
import pytest

from benchmarks import racing, unraced
from benchmarks.calls import INTERFACES, Model
from benchmarks.harness import ACCURACY, RMSE, Bench, Entrant, Race, Record
from benchmarks.inputs.points import blobs, written
from benchmarks.report import Report


@pytest.fixture
def bench(server, tmp_path):
    return Bench(server, tmp_path, rows=100, threads=1)


def fixed(seconds, quality):
    return Entrant(lambda: None, lambda result: quality, clock=lambda result: seconds)


def row(bench, ours, peers):
    (only,) = racing.rows(bench, Race("work", ACCURACY, ours, peers), repeats=1, every_interface=True)
    return only


@pytest.mark.parametrize(
    ("quality", "ours", "rival"),
    [(ACCURACY, 0.5, "quick"), (ACCURACY, 0.801, "good"), (ACCURACY, 0.99, "best"), (RMSE, 0.1, "quick")],
)
def test_the_rival_is_the_fastest_peer_at_our_quality_or_else_the_best(quality, ours, rival):
    peers = {"best": Record(0.9, 0, [3], []), "good": Record(0.8, 0, [2], []), "quick": Record(0.5, 0, [1], [])}
    assert racing.rival(quality, ours, peers) == rival


def test_a_row_shows_a_miss_the_faster_peer_that_is_worse_and_one_left_out(bench):
    peers = {"quick": fixed(1, 0.5), "good": fixed(3, 0.9), "slow": replace(fixed(9, 0.9), most_rows=10)}
    cells = row(bench, fixed(2, 0.9), peers)
    assert cells["Ratio (range)"] == "**1.50**; 0.50 against the fastest, which is worse"
    assert cells["Other peers"] == "quick 1 (0.5); slow capped: not run at this size"


@pytest.mark.parametrize(
    ("ours", "told"), [(0.3, "peer 8 in 2 tries (0.3)"), (0.9, "peer 12 in 3 tries, capped (0.5)")]
)
def test_a_searching_peer_stops_at_our_quality_or_once_it_cannot_win(bench, ours, told):
    peer = Entrant(lambda: iter([0.1, 0.3, 0.5, 0.9]), lambda found: found, clock=lambda found: 4, searches=True)
    assert row(bench, fixed(5, ours), {"peer": peer})["Fastest peer at that quality"] == told


def test_a_call_gives_the_same_answer_through_every_interface(bench, name):
    model, file = Model(bench, "kmeans", name), written(blobs(100, 3, 2, 5), bench.scratch / "points.parquet")
    call = model.call("cluster", file).after(model.call("fit", file, k=2, scale="none"))
    first, *others = (racing.plain(call.through(interface)())["clusters"] for interface in INTERFACES)
    assert set(first) == {0, 1}
    assert others == [first] * 4
    export = model.call("assignments")
    assert pl.read_csv(export.through("Command")())["cluster"].to_list() == first
    assert unraced.export("rows", export, 200).ours.judge(export()) == 0.5


def test_a_failure_is_reported_and_the_tables_stay_whole(capsys):
    report = Report()
    with report.section("Title"):
        report.add({"a": "1"})
        report.add({"b": "2"})
        with report.surviving("the race"):
            raise RuntimeError("refused")
        report.add({"a": "3"})
    printed = capsys.readouterr()
    assert printed.out == "\n### Title\n\n| a |\n|---|\n| 1 |\n| 3 |\n\n| b |\n|---|\n| 2 |\n"
    assert "refused" in printed.err
    assert report.failures == ["the race"]
