"""What an experiment's intervals come to, in plain sentences."""

from typing import Literal, NamedTuple

from recserve.schemas.live.placements import RecommenderVerdict
from recserve.service.live.analytics.lift import Lift

_NEGLIGIBLE = 0.02


class Comparison(NamedTuple):
    """A variant against the control."""

    variant: str
    rate: Lift
    value: Lift

    @property
    def signs(self) -> set[int]:
        return {self.rate.sign, self.value.sign} - {0}


def verdict(control: str, comparisons: list[Comparison], *, has_ended: bool = False) -> RecommenderVerdict:
    """A variant wins if it surely beats the control in rate or in value, and surely loses in neither."""

    def said(
        status: Literal["too_early", "undecided", "no_difference", "winner", "mixed"], winner: str | None, opening: str
    ) -> RecommenderVerdict:
        text = " ".join([opening, *(_sentence(control, each) for each in comparisons if each.rate.low is not None)])
        return RecommenderVerdict(status=status, winner=winner, text=text)

    if all(each.rate.low is None for each in comparisons):
        early = "It ended too early" if has_ended else "It is too early"
        return said("too_early", None, f"{early} to tell: too few users have acted on these lists.")
    if better := [each for each in comparisons if each.signs == {1}]:
        best = max(better, key=lambda each: (each.value.sign, (each.value if each.value.sign else each.rate).low or 0))
        others = f", by the surest margin of the {len(better)} that do" if len(better) > 1 else ""
        return said("winner", best.variant, f'"{best.variant}" beats "{control}"{others}.')
    if all(each.signs == {-1} for each in comparisons):
        return said("winner", control, f'Keep "{control}": it does best.')
    if any(len(each.signs) == 2 for each in comparisons):
        return said("mixed", None, "The result is mixed: the rate and the value disagree.")
    if all(
        _is_negligible(each.rate) and (each.value.low is None or _is_negligible(each.value)) for each in comparisons
    ):
        return said("no_difference", None, f"Any difference is under {_NEGLIGIBLE:.0%}, so any variant will do.")
    advice = "It ended without a winner." if has_ended else "There is no winner yet. Keep the experiment running."
    return said("undecided", None, advice)


def _is_negligible(lift: Lift) -> bool:
    return lift.low is not None and lift.high is not None and max(-lift.low, lift.high) < _NEGLIGIBLE


def _sentence(control: str, comparison: Comparison) -> str:
    value = "" if comparison.value.low is None else f", and its value per user is {_change(comparison.value)}"
    return f'Compared with "{control}", the rate of "{comparison.variant}" is {_change(comparison.rate)}{value}.'


def _change(lift: Lift) -> str:
    if lift.lift is None or lift.high is None:
        return f"higher (by at least {lift.low:.0%})" if lift.sign else "not clearly different"
    interval = f"({lift.low:+.1%} to {lift.high:+.1%})"
    if not lift.sign:
        return f"not clearly different {interval}"
    return f"{abs(lift.lift):.1%} {'higher' if lift.sign > 0 else 'lower'} {interval}"
