"""What the card says about the ranking factors."""

from dataclasses import asdict, dataclass
from typing import Any

from recserve.data.messages import counted
from recserve.families.lfm.ranking.als import Factors
from recserve.families.lfm.ranking.tuning import LIST_LENGTH, Validation, skips_search


@dataclass(frozen=True)
class RankingFit:
    """The ranking factors, and their part of the card."""

    factors: Factors
    params: dict[str, Any]
    metrics: dict[str, Any]
    notes: list[str]
    summary: str


def describe(factors: Factors, validation: Validation | None, given: dict[str, Any], by_time: bool) -> RankingFit:
    settings = factors.settings
    params = {"solver": "als"} | asdict(settings)
    metrics: dict[str, Any] = {"ranking_loss": factors.losses[-1], "ranking_passes": len(factors.losses)}
    notes = []
    sentences = [f"Items are ranked by {counted(settings.factors, 'factor')} from alternating least squares."]
    if validation is None:
        why = (
            "`factors` and `regularization` were given"
            if skips_search(given)
            else "too few users have pairs to hold out"
        )
        notes.append(f"the ranking was not validated, since {why}: parameters left out have their defaults")
        sentences.append("Its lists were not scored on held-out pairs.")
    else:
        metrics = _scores(validation, by_time) | metrics
        sentences += _verdict(validation, by_time)
        if validation.sampled:
            notes.append("the ranking's parameters were chosen on a sample of the users, and then fitted to all")
    if not factors.users.any():
        sentences.append("The `regularization` is so high that no factor is left: everyone gets popular items.")
    return RankingFit(factors, params, metrics, notes, " ".join(sentences))


def _scores(validation: Validation, by_time: bool) -> dict[str, Any]:
    return {
        "ndcg": validation.ndcg,
        "popular_ndcg": validation.popular_ndcg,
        "beats_popular": validation.beats_popular,
        "recall": validation.recall,
        "popular_recall": validation.popular_recall,
        "list_length": LIST_LENGTH,
        "validation_users": validation.users,
        "validation_pairs": validation.pairs,
        "ranking_split": "time" if by_time else "random",
        "ranking_trials": validation.trials,
        "ndcg_chosen_on_validation": validation.trials > 1,
    }


def _verdict(validation: Validation, by_time: bool) -> list[str]:
    held = "the latest fifth" if by_time else "a random fifth"
    sentences = [
        f"On {held} of the items of {counted(validation.users, 'user')}, held out, NDCG@{LIST_LENGTH} is "
        f"{validation.ndcg:.3f}, against {validation.popular_ndcg:.3f} for recommending the most popular items."
    ]
    if validation.trials > 1:
        sentences.append(
            f"The best of {validation.trials} settings was chosen on those pairs, so the figure is a little optimistic."
        )
    if not validation.beats_popular:
        sentences.append("The model ranks no better than popularity does, or by too little to tell from chance.")
    return sentences
