"""Dates and times, however they are spelled, as Unix seconds."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache
from zoneinfo import available_timezones

import numpy as np
import polars as pl

from recserve.data.cells.numerals import Notation
from recserve.data.cells.values import UnclearCell, trimmed
from recserve.data.factorizing import factorize

_DAY = 86_400
# Spreadsheets count days from 30 December 1899. These counts are the years 1954 to 2119.
_SPREADSHEET_DAYS = (20_000, 80_000)
_SPREADSHEET_EPOCH = 25_569
# Neither `sales_to_date` nor `priced_at` is one.
_DATE_NAME = re.compile(
    r"(?i:(^|(?<!to)[\W_])date$|^date[\W_]|^day$|^(added|created|modified|published|released|updated)$"
    r"|(added|created|modified|published|released|updated).?(at|on)$)|[a-z](?<!To)Date$"
)
_COMPACT_FORMATS = {"%Y%m%d": (19e6, 22e6), "%Y%m%d%H%M%S": (19e12, 22e12)}
_ISO = re.compile(
    r"\d{4}-\d\d-\d\d(?:([T ])\d\d:\d\d:\d\d(\.\d+)?(Z| UTC| \+0000 UTC|[+-]\d\d(?::?\d\d)?)?)?"
).fullmatch

_MONTH_NAMES = "january february march april may june july august september october november december"
_MONTHS = {
    spelling: number
    for number, name in enumerate(_MONTH_NAMES.split(), 1)
    for spelling in (name, name[:3], name[:4], str(number), f"{number:02}")
}
# Abbreviations with several meanings, such as CST and IST, are left out and so refused.
_ZONE_HOURS = {"z": 0, "utc": 0, "gmt": 0, "cet": 1, "cest": 2, "eet": 2, "eest": 3, "jst": 9, "kst": 9}
_ZONE_HOURS |= {"est": -5, "edt": -4, "mst": -7, "mdt": -6, "pst": -8, "pdt": -7}
_WEEKDAY = r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,?\s+"
_CLOCK = (
    r"(?:t|,?\s+(?:at\s+)?)(?<hour>[0-9]{1,2}):(?<minute>[0-5][0-9])(?::(?<second>[0-6][0-9](?:[.,][0-9]+)?))?"
    rf"(?:\s*(?<half>[ap])\.?m\.?)?(?:\s*(?<zone>{'|'.join(_ZONE_HOURS)}))?"
    r"(?:\s*(?<sign>[+-])(?<zone_hour>[01]?[0-9])(?::?(?<zone_minute>[0-5][0-9]))?"
    # After an offset, the zone's name adds nothing. Go ends with a reading of its monotonic clock.
    r"(?: (?:[a-z_/]{1,40}|[+-][0-9]{2,4}))?(?: m=[+-][0-9.]+)?)?(?:\s*[(\[].*[)\]])?"
)
_PLACE = r" ([a-z]+/[a-z_/-]+)$"
# Other orders and punctuation, each with its rewriting as a date and then a clock time.
_REWRITES = {
    # C, Java, Twitter and PostgreSQL's own style: Mar 02 10:00:00 UTC 2026
    r"^([a-z]{3} [0-9]{1,2}|[0-9]{1,2} [a-z]{3}) ([0-9]{1,2}:[0-9:.]+(?: [ap]m)?(?: \S+)?) ([0-9]{4})\b": "$1 $3 $2",
    # Web servers' logs: 02/Mar/2026:10:00:00 +0000
    r"^\[?([0-9]{2}/[a-z]{3}/[0-9]{4}):([^\]]+)\]?$": "$1 $2",
    # ISO 8601 without punctuation: 20260302T100000Z
    r"^([0-9]{4})([0-9]{2})([0-9]{2})t([0-9]{2})([0-9]{2})([0-9]{2})": "$1-$2-$3 $4:$5:$6",
    # Oracle: 02-MAR-26 10.00.00.000000 AM
    r"([0-9]) ([0-9]{1,2})\.([0-9]{2})\.([0-9]{2})\b": "$1 $2:$3:$4",
}
_DATE = (
    r"^(?<first>[0-9]{1,4}|[a-z]{3,9})(?:st|nd|rd|th)?(?<mark>[-/. 年]) ?(?<middle>[0-9]{1,2}|[a-z]{3,9})"
    r"(?:st|nd|rd|th)?[-/., 月]{1,2}(?<last>[0-9]{4}|[0-9]{1,2})日?$"
)


def seconds_of(moments: pl.Series) -> pl.Series:
    """Unix seconds of a Date or Datetime column."""
    return pl.Series(moments.dt.epoch("us").to_numpy() / 1e6, nan_to_null=True)


def names_a_date(name: str) -> bool:
    return bool(_DATE_NAME.search(name))


def are_spreadsheet_days(cells: pl.Series) -> bool:
    numbers = cells.cast(pl.Float64, strict=False).drop_nulls().drop_nans()
    return len(numbers) > 0 and numbers.is_between(*_SPREADSHEET_DAYS).all()


def from_numbers(numbers: np.ndarray) -> tuple[np.ndarray, str | None]:
    """Unix seconds of times given as numbers, and how they were read if not as Unix time."""
    low, high = float(np.fmin.reduce(numbers, initial=np.inf)), float(np.fmax.reduce(numbers, initial=-np.inf))
    if _SPREADSHEET_DAYS[0] <= low <= high <= _SPREADSHEET_DAYS[1]:
        return np.round((numbers - _SPREADSHEET_EPOCH) * _DAY, 3), "spreadsheet dates"
    for layout, (first, last) in _COMPACT_FORMATS.items():
        if first <= low <= high <= last:
            digits = pl.Series(numbers, nan_to_null=True).cast(pl.Int64).cast(pl.String)
            with suppress(pl.exceptions.InvalidOperationError):
                return seconds_of(digits.str.to_datetime(layout)).to_numpy(writable=True), "year, month and day"
    return (numbers if high < 1e11 else _unix_seconds(numbers)), None


def _unix_seconds(numbers: np.ndarray) -> np.ndarray:
    """10^11 seconds is the year 5138, so a larger number counts milli-, micro- or nanoseconds."""
    return numbers / np.array([1, 1e3, 1e6, 1e9])[np.digitize(numbers, [1e11, 1e14, 1e17])]


def from_iso(texts: Sequence[str]) -> np.ndarray | None:
    """Unix seconds of a few ISO 8601 times, without the cost of starting Polars. None if any is something else."""
    if not all(map(_ISO, texts)):
        return None
    try:
        moments = list(map(datetime.fromisoformat, texts))
    except ValueError:
        return None
    return np.array([moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() for moment in moments])


def parse_times(text: pl.Series, notation: Notation) -> pl.Series:
    """Unix seconds for each cell: NaN where it is missing, null where it is no time."""
    if layout := _iso_format(text):
        moments = text.str.to_datetime(layout, strict=False, cache=False)
        if moments.null_count() == text.null_count():
            return seconds_of(moments).fill_null(float("nan"))
    text = trimmed(text)
    return _parse_written(text.fill_null(""), notation).set(text.is_null(), float("nan"))


def _iso_format(text: pl.Series) -> str | None:
    """The format of the first cell if it is ISO 8601, which Polars parses many times quicker than the rest."""
    match = _ISO(text[0] or "") if len(text) else None
    if match is None:
        return None
    separator, fraction, zone = match.groups("")
    clock = f"{separator}%H:%M:%S{'%.f' if fraction else ''}" if separator else ""
    return "%Y-%m-%d" + clock + ("%#z" if zone.startswith(("+", "-")) else zone)


def _parse_written(text: pl.Series, notation: Notation) -> pl.Series:
    text = text.str.to_lowercase().str.replace(_WEEKDAY, "")
    seconds = _parse_date_and_clock(text, notation)
    if (seconds.is_null() & (text != "")).any():
        text = text.str.replace_all(" +", " ")
        for pattern, rewriting in _REWRITES.items():
            text = text.str.replace(pattern, rewriting)
        seconds = _in_utc(_parse_date_and_clock(text.str.replace(_PLACE, ""), notation), text)
    return seconds


def _in_utc(seconds: pl.Series, text: pl.Series) -> pl.Series:
    """Corrects the times that end in a place, such as Europe/Paris, and have no offset."""
    places = text.str.extract(r":[0-9.]+(?: ?[ap]m)?" + _PLACE)
    known = places.replace_strict(_zones(), default=None, return_dtype=pl.String) if places.count() else places
    for zone in known.drop_nulls().unique():
        rows = (known == zone).arg_true()
        local = (seconds.gather(rows) * 1e6).round().cast(pl.Int64, strict=False).cast(pl.Datetime("us"))
        try:
            seconds.scatter(
                rows, seconds_of(local.dt.replace_time_zone(zone, ambiguous="earliest", non_existent="null"))
            )
        except pl.exceptions.ComputeError:
            seconds.scatter(rows, None)
    return seconds.set(places.is_not_null() & known.is_null(), None)


@cache
def _zones() -> dict[str, str]:
    return {name.lower(): name for name in available_timezones()}


def _parse_date_and_clock(text: pl.Series, notation: Notation) -> pl.Series:
    # Millions of moments share a few thousand dates and clock times, so each of those is taken apart only once.
    dates, date_codes = factorize(text.str.replace(_CLOCK, ""))
    clocks, clock_codes = factorize(text.str.extract_all(_CLOCK).list.first().fill_null(""))
    try:
        midnights = _midnights(dates.str.extract_groups(_DATE).struct.unnest(), notation)
    except UnclearCell as unclear:
        raise UnclearCell(int(np.argmax(date_codes == unclear.row)), unclear.advice) from None
    since = clocks.str.extract_groups(_CLOCK).struct.unnest().select(_seconds_since_midnight()).to_series()
    seconds = midnights.gather(date_codes) + since.gather(clock_codes)
    unix = text.cast(pl.Float64, strict=False).to_numpy()
    return seconds.fill_null(pl.Series(_unix_seconds(np.where(np.isfinite(unix), unix, np.nan)), nan_to_null=True))


def _number(part: str) -> pl.Expr:
    return pl.col(part).str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)


def _seconds_since_midnight() -> pl.Expr:
    hour, half = _number("hour").fill_null(0), pl.col("half")
    hour = pl.when(hour > 24).then(None).when(half.is_null()).then(hour).otherwise(hour % 12 + 12 * (half == "p"))
    offset = _number("zone_hour") * 3600 + _number("zone_minute").fill_null(0) * 60
    named = pl.col("zone").replace_strict(_ZONE_HOURS, default=0, return_dtype=pl.Float64) * 3600
    offset = pl.when(pl.col("sign") == "-").then(-offset).otherwise(offset).fill_null(named)
    return hour * 3600 + _number("minute").fill_null(0) * 60 + _number("second").fill_null(0) - offset


def _midnights(date: pl.DataFrame, notation: Notation) -> pl.Series:
    first, middle, last = pl.col("first"), pl.col("middle"), pl.col("last")
    year_leads = first.str.contains("^[0-9]{4}$")
    in_digits = ~year_leads & _number("first").is_not_null() & _number("middle").is_not_null()
    day_first = _is_day_first(date, notation) is not False
    month_leads = _number("first").is_null() | (in_digits & pl.lit(not day_first))

    year = pl.when(year_leads).then(first).when(last.str.len_bytes() > 1).then(last).cast(pl.Int32, strict=False)
    year = pl.when(year < 69).then(year + 2000).when(year < 100).then(year + 1900).otherwise(year)
    month = pl.when(month_leads).then(first).otherwise(middle).replace_strict(_MONTHS, default=None)
    day = pl.when(year_leads).then(last).when(month_leads).then(middle).otherwise(first)
    iso = date.select(pl.concat_str(year, month, day, separator="-")).to_series()
    return seconds_of(iso.str.to_date("%Y-%m-%d", strict=False))


def day_order(text: pl.Series, notation: Notation) -> bool | None:
    """Whether `parse_times` puts the day first in this column; None if no cell leaves a choice."""
    if notation.day_first is None and _iso_format(text):
        return None
    dates = trimmed(text.unique()).str.to_lowercase().str.replace(_WEEKDAY, "").str.replace(_CLOCK, "").unique()
    return _is_day_first(dates.str.extract_groups(_DATE).struct.unnest(), notation)


def _is_day_first(dates: pl.DataFrame, notation: Notation) -> bool | None:
    """Whether dates such as 01/02/2024 begin with the day. One with a part above 12 settles it for all."""
    if notation.day_first is not None:
        return notation.day_first
    in_digits = pl.col("first", "middle").str.contains("^[0-9]{1,3}$")
    dates = dates.with_row_index().filter(pl.all_horizontal(in_digits), pl.col("last").str.len_bytes() > 1)
    first, middle = dates["first"].cast(pl.Int32), dates["middle"].cast(pl.Int32)
    for_day, for_month = (first > 12).sum(), (middle > 12).sum()
    if for_day or for_month:
        return for_day >= for_month
    if notation.likely_day_first is not None and len(dates):
        return notation.likely_day_first
    # No country writes the month first with dots.
    unclear = dates.filter((first != middle) & (dates["mark"] != "."))
    if len(unclear):
        advice = "which may begin with the day or the month. Set `day_first` to true or false."
        raise UnclearCell(unclear["index"][0], advice)
    return True if (dates["mark"] == ".").any() else None
