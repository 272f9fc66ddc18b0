"""From a request to a fitted model and its card."""

from typing import Any

import numpy as np

from recserve.data.table.base import Table
from recserve.evaluation.holdout import entry_rows
from recserve.evaluation.ranking import popularity
from recserve.families.base import Fitted
from recserve.families.lfm import rating
from recserve.families.lfm.inputs.pairs import Pairs
from recserve.families.lfm.inputs.training import TrainingInfo, read_training
from recserve.families.lfm.inputs.weighting import Weighting, require_interest
from recserve.families.lfm.model import Histories, LfmModel
from recserve.families.lfm.plan import TaskPlan, plan_task
from recserve.families.lfm.ranking import tuning
from recserve.families.lfm.ranking.card import RankingFit, describe
from recserve.kernels.progress import SILENT, Progress
from recserve.schemas.lfm import LfmFit


def fit(table: Table | None, request: LfmFit, progress: Progress = SILENT) -> Fitted:
    info, pairs = read_training(table, request)
    plan = plan_task(request, info.has_ratings)
    progress.part(0, 0, "merging pairs")
    weighting = Weighting.of(pairs)
    strengths = weighting.strengths(pairs)
    likes = popularity(strengths)
    histories = Histories.of(strengths, with_strengths=plan.ranking is not None)
    if plan.ranking is None:
        del strengths
    else:
        require_interest(likes, info.columns)

    share = {"rating": 1.0, "both": 0.5, "ranking": 0.0}[plan.task]
    rated = ranked = None
    if plan.rating is not None:
        rated = rating.fit(_ratings(pairs), plan.rating, progress.part(0, share, "fitting ratings"))
    if plan.ranking is not None:
        times = pairs.time
        del pairs
        chosen = share + (1 - share) * tuning.search_share(plan.ranking)
        choosing = progress.part(share, chosen, "choosing parameters")
        choice = tuning.choose(strengths, plan.ranking, times, request.seed, choosing)
        factors = tuning.train(strengths, choice, request.seed, progress.part(chosen, 1, "fitting the ranking"))
        ranked = describe(factors, choice.validation, plan.ranking, by_time=times is not None)
    return assemble(info, plan, weighting, histories, likes, ranked, rated, request.seed)


def assemble(
    info: TrainingInfo,
    plan: TaskPlan,
    weighting: Weighting,
    histories: Histories,
    likes: np.ndarray,
    ranked: RankingFit | None,
    rated: rating.RatingFit | None,
    seed: int,
) -> Fitted:
    """Make the model and its card. `likes` is each item's number of users with a strength above 0."""
    damping = weighting.damping
    model = LfmModel(
        info.users,
        info.items,
        info.columns,
        histories,
        (likes / len(info.users)).astype(np.float32),
        damping,
        damping.typical_weight if "weight" in info.columns else None if info.has_ratings else 1.0,
        ranked.factors if ranked else None,
        rated.model if rated else None,
    )
    parts = [part for part in (ranked, rated) if part]
    notes = info.notes + weighting.repeat_notes(info.has_ratings)
    notes += weighting.ranking_notes() if ranked else []
    notes += [note for part in parts for note in part.notes if note not in notes]
    counts = {"rows": info.rows, "users": len(info.users), "items": len(info.items), "pairs": weighting.counts.pairs}
    return Fitted(
        model,
        _params(plan, ranked, rated) | {"seed": seed},
        counts | {"columns": info.columns, "notes": notes},
        {name: value for part in parts for name, value in part.metrics.items()},
        " ".join(part.summary for part in parts),
    )


def _ratings(pairs: Pairs) -> rating.Ratings:
    assert pairs.rating is not None
    ratings = rating.Ratings(entry_rows(pairs.matrix(pairs.rating)), pairs.item, pairs.rating, *pairs.shape, pairs.time)
    rated = ~np.isnan(pairs.rating)
    return ratings if rated.all() else ratings[rated]


def _params(plan: TaskPlan, ranked: RankingFit | None, rated: rating.RatingFit | None) -> dict[str, Any]:
    """With two models, each one's parameters are nested, and those that the request would set are also flat."""
    ranking, ratings = (part.params if part else {} for part in (ranked, rated))
    if not (ranked and rated):
        return {"task": plan.task} | ranking | ratings
    flat = ranking | ratings if plan.rating_leads else ratings | ranking | {"solver": ratings["solver"]}
    return {"task": plan.task} | flat | {"ranking": ranking, "rating": ratings}
