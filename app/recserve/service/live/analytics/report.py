"""Do the lists help? How often they are acted on and what they earn, by placement, holdout and variant."""

from collections.abc import Iterable, Mapping
from datetime import date, timedelta
from typing import Any, NamedTuple

import numpy as np

from recserve.data.messages import listed
from recserve.schemas.live.placements import RecommenderReportQuery
from recserve.service.live.analytics.credits import ACTED, VALUE, Credits
from recserve.service.live.analytics.impressions import kept_days, placement_code, today
from recserve.service.live.analytics.lift import ERROR_RATE, Lift, Side, lift
from recserve.service.live.analytics.verdicts import Comparison, verdict
from recserve.service.live.events.tables import check_event_names
from recserve.service.live.placements.saved import Experiment
from recserve.service.live.snapshot import Snapshot
from recserve.store.events import served
from recserve.store.events.served import BUCKETS, LAST_SEEN, LISTS, SEEN, Arm, Series, Span
from recserve.store.sql.database import Database

_DEFAULT_DAYS = 30

Row = dict[str, Any]


class Tally(NamedTuple):
    """One arm of one placement over some days. Each field is [BUCKETS]."""

    users: np.ndarray
    lists: np.ndarray
    acted: np.ndarray
    value: np.ndarray


Tallies = Mapping[Series, Tally]
_NOTHING = Tally(*np.zeros((4, BUCKETS)))


def report(snapshot: Snapshot, credits: Credits, database: Database, request: RecommenderReportQuery) -> Row:
    key, goal, kept = snapshot.impressions.key, _goal(snapshot, request.goal), kept_days(snapshot.settings.keep_days)
    last_day, days = today(), min(request.days or _DEFAULT_DAYS, kept)
    first_day, oldest_day = last_day - days + 1, last_day - kept + 1
    tested = {name: saved for name, saved in snapshot.placements.items() if saved.running or saved.earlier}
    with database.read() as connection:
        shown = served.shown(connection, key, first_day, last_day)
        starts = {first_day, oldest_day} if tested else {first_day}
        totals = {start: served.totals(connection, key, start, last_day) for start in starts}
        daily_totals = served.daily_totals(connection, key, first_day) if request.by else {}
    credits.follow(snapshot)

    def tallies(counts: Mapping[Series, np.ndarray], users: int, spans: Iterable[Span]) -> Tallies:
        sums = credits.totals(snapshot, goal, spans, counts)
        return {at: Tally(each[users], each[LISTS], sums[at][ACTED], sums[at][VALUE]) for at, each in counts.items()}

    since = {start: tallies(totals[start], LAST_SEEN, served.spans_covering(start, last_day)) for start in starts}
    daily = {day: tallies(counts, SEEN, [(1, day)]) for day, counts in daily_totals.items()}
    available = int.from_bytes(np.packbits(snapshot.catalogue.available, bitorder="little").tobytes(), "little")
    placements = []
    for name in sorted(shown.keys() | tested.keys()):
        code, saved = placement_code(name), tested.get(name)
        coverage = (shown.get(name, 0) & available).bit_count() / max(available.bit_count(), 1)
        row = {"placement": name} | _overall(since[first_day], code) | {"coverage": coverage}
        row |= _holdout(since[first_day], code) | {"variants": [], "started": None, "verdict": None, "earlier": []}
        if saved:
            whole = since[oldest_day]
            row["earlier"] = [_results(each, whole, code) | {"ended": each.ended} for each in saved.earlier]
            if saved.running:
                row |= _results(saved.running, whole, code)
                if request.days:
                    row["variants"] = _results(saved.running, since[first_day], code)["variants"]
        if request.by:
            running = saved.running if saved else None
            variants = _variants_by_day(running, daily, since[first_day], since[oldest_day], code) if running else {}
            row["by_day"] = _by_day(daily, code, variants)
        if row["lists"] or saved:
            placements.append(row)
    goals, notes = _event_names(snapshot), []
    if unused := sorted((goal or set()) - set(goals)):
        notes.append(f"`goal`: no event is named {listed(unused)} yet. The names in use are: {listed(goals) or 'none'}")
    return {"days": days, "goals": goals, "placements": placements, "notes": notes}


def _event_names(snapshot: Snapshot) -> list[str]:
    names = snapshot.log.texts["event"]
    return sorted(filter(None, names.take(np.arange(len(names)))))


def _goal(snapshot: Snapshot, names: list[str] | None) -> set[str] | None:
    """Commas separate names too, unless an event has such a name."""
    if names is None:
        return None
    stored = snapshot.log.texts["event"]
    goal = {part for name in names for part in ([name] if stored.get(name) >= 0 else name.split(","))}
    check_event_names(goal, snapshot.settings, "`goal`")
    return goal


def _counts(*tallies: Tally) -> Row:
    lists, acted, value = 0, 0, 0.0
    for tally in tallies:
        count = int(tally.lists.sum())
        # An event outlasts a crash, and the count of the list that it quotes may not.
        lists, acted, value = (
            lists + count,
            acted + min(int(tally.acted.sum()), count),
            value + float(tally.value.sum()),
        )
    # Sums of prices pick up digits that no currency has.
    return {"lists": lists, "acted": acted, "rate": acted / lists if lists else None, "value": round(value, 8)}


def _arm(tally: Tally) -> Row:
    return {"users": int(tally.users.sum())} | _counts(tally)


def _overall(tallies: Tallies, code: int) -> Row:
    return _counts(*(tallies.get((code, arm), _NOTHING) for arm in Arm))


def _holdout(tallies: Tallies, code: int) -> Row:
    personal, holdout = (tallies.get((code, arm), _NOTHING) for arm in (Arm.PERSONAL, Arm.HOLDOUT))
    gain = lift(Side(personal.acted, personal.lists), Side(holdout.acted, holdout.lists))
    return {"personal": _arm(personal), "holdout": _arm(holdout)} | gain._asdict()


def _variant(name: str, tally: Tally) -> Row:
    row: Row = {"variant": name} | _arm(tally)
    return row | {"value_per_user": row["value"] / row["users"] if row["users"] else None}


def _error_rate(experiment: Experiment) -> float:
    """Bonferroni's correction: the error rate holds for all of an experiment's intervals together."""
    _, *others = experiment.shares.values()
    return ERROR_RATE / (2 * max(sum(map(bool, others)), 1))


def _results(experiment: Experiment, tallies: Tallies, code: int) -> Row:
    sides = {name: tallies.get((code, arm), _NOTHING) for name, arm in experiment.arms().items()}
    (control_name, control), *others = sides.items()
    tried = [(name, tally) for name, tally in others if experiment.shares[name]]
    error_rate = _error_rate(experiment)
    comparisons = {
        name: Comparison(
            name,
            lift(Side(tally.acted, tally.lists), Side(control.acted, control.lists), error_rate),
            lift(Side(tally.value, tally.users), Side(control.value, control.users), error_rate),
        )
        for name, tally in tried
    }
    variants = []
    for name, tally in sides.items():
        _, rate, value = comparisons.get(name) or Comparison(name, Lift(), Lift())
        of_value = {f"value_{field}": number for field, number in value._asdict().items()}
        variants.append(_variant(name, tally) | {"share": experiment.shares[name]} | rate._asdict() | of_value)
    outcome = verdict(control_name, list(comparisons.values()), has_ended=experiment.ended is not None)
    return {"started": experiment.started, "variants": variants, "verdict": outcome.model_dump()}


def _by_day(daily: Mapping[int, Tallies], code: int, variants: Mapping[int, list[Row]]) -> list[Row]:
    return [
        {"day": (date(1970, 1, 1) + timedelta(day)).isoformat(), **counts, "variants": variants.get(day, [])}
        for day, tallies in daily.items()
        if (counts := _overall(tallies, code))["lists"]
    ]


def _variants_by_day(
    experiment: Experiment, daily: Mapping[int, Tallies], period: Tallies, whole: Tallies, code: int
) -> dict[int, list[Row]]:
    """`daily` divides `period`, which is the end of `whole`."""
    arms, error_rate, found = experiment.arms(), _error_rate(experiment), {}

    def sides(tallies: Tallies) -> list[Tally]:
        return [tallies.get((code, arm), _NOTHING) for arm in arms.values()]

    def acted_and_lists(tallies: Tallies) -> np.ndarray:
        return np.array([(side.acted, side.lists) for side in sides(tallies)], float)

    so_far = acted_and_lists(whole) - acted_and_lists(period)
    for day, tallies in daily.items():
        rows = list(map(_variant, arms, sides(tallies)))
        if any(row["lists"] for row in rows):
            so_far += acted_and_lists(tallies)
            control, *others = (Side(*counts) for counts in so_far)
            lifts = [Lift(), *(lift(other, control, error_rate) for other in others)]
            found[day] = [row | gain._asdict() for row, gain in zip(rows, lifts, strict=True)]
    return found
