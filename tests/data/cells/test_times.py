from datetime import UTC, datetime

import pytest

from recserve.errors import Invalid

MOMENT = datetime(2026, 3, 2, 10, tzinfo=UTC).timestamp()


@pytest.mark.parametrize(
    "cell",
    [
        "2026-03-02 10:00:00 +0000 UTC",
        "2026-03-02 10:00:00.000000001 +0000 UTC m=+0.000123",
        "2026-03-02 11:00:00 +0100 CET",
        "2026-03-02 15:30:00 +0530 IST",
        "2026-03-02 07:00:00 -0300 -03",
        "2026-03-02 10:00:00.000000 UTC",
        "2026-03-02 02:00:00 America/Los_Angeles",
        "2026-03-02 11:00:00.000 +0100 Europe/Paris",
        "2026-03-02T11:00+01:00[Europe/Paris]",
        "Mon Mar 02 2026 11:00:00 GMT+0100 (Central European Standard Time)",
        "Mon, 02 Mar 2026 10:00:00 GMT",
        "2026-03-02 10:00:00+00",
        "2026-03-02 15:30:00.0+05:30",
        "Mon Mar 02 02:00:00 2026 PST",
        "Mon Mar  2 10:00:00 2026",
        "Mon Mar 02 11:00:00 CET 2026",
        "Mon Mar 02 10:00:00 +0000 2026",
        "[02/Mar/2026:11:00:00 +0100]",
        "20260302T100000Z",
        "02-MAR-26 10.00.00.000000 AM",
        "Mar  2 2026 10:00AM",
        "2026-03-02 10:00:00.000 Z",
    ],
)
def test_a_time_is_read_as_its_program_prints_it(read, cell):
    table = read(f'user,at\nann,"{cell}"\nbob,\n')
    assert table.kind("at") == "time"
    assert table.times("at").tolist() == pytest.approx([MOMENT, float("nan")], abs=1e-3, rel=0, nan_ok=True)


@pytest.mark.parametrize("cell", ["2026-03-02 10:00:00 IST", "2026-03-02 10:00:00 Mars/Olympus"])
def test_an_unclear_zone_without_an_offset_is_refused(read, cell):
    with pytest.raises(Invalid, match="not a time"):
        read([{"at": cell}]).times("at")


def test_counts_of_days_are_dates_under_a_dates_name(read):
    table = read("release_date,createdAt,salary,year_to_date\n46083,46083.5,46083,30000\n,46084,50000,46083\n")
    assert [table.kind(column) for column in table.columns] == ["time", "time", "number", "number"]
    assert table.times("release_date")[0] == datetime(2026, 3, 2, tzinfo=UTC).timestamp()


@pytest.mark.parametrize("rows", [1, 100])
@pytest.mark.parametrize(
    ("cell", "after"),
    [
        ("2026-03-02", -36_000),
        ("2026-03-02T10:00:00", 0),
        ("2026-03-02T10:00:00.125Z", 0.125),
        ("2026-03-02T10:00:00.125000999Z", 0.125),
        ("2026-03-02 15:30:00+05:30", 0),
        ("2026-03-02 07:00:00-03", 0),
        ("2026-03-02 10:00:00 UTC", 0),
    ],
)
def test_an_iso_time_is_the_same_in_a_short_and_a_long_json_body(read, cell, after, rows):
    assert read([{"at": cell}] * rows).times("at").tolist() == [MOMENT + after] * rows


def test_an_iso_date_that_does_not_exist_is_refused(read):
    with pytest.raises(Invalid, match="2026-02-30"):
        read([{"at": "2026-02-30T10:00:00Z"}]).times("at")


@pytest.mark.parametrize(
    ("name", "kind"),
    [("day", "time"), ("Added", "time"), ("released_on", "time"), ("per_day", "number"), ("value_added", "number")],
)
def test_day_counts_are_dates_under_the_name_of_a_date(read, name, kind):
    assert read(f"id,{name}\na,46083\nb,46084\n").kind(name) == kind
