"""From a request to a fitted model and its card."""

from dataclasses import replace
from typing import Any

import numpy as np

from recserve.data.table import Table
from recserve.evaluation.pairs import entry_rows
from recserve.families.base import Fitted
from recserve.families.lfm import rating, tuning
from recserve.families.lfm.als import Factors
from recserve.families.lfm.card import RankingCard, describe
from recserve.families.lfm.merging import read_training
from recserve.families.lfm.model import LfmModel
from recserve.families.lfm.pairs import Pairs
from recserve.families.lfm.plan import Plan, check_source, plan
from recserve.families.lfm.weighing import Weighed, require_interest, weigh
from recserve.kernels.progress import SILENT, Progress
from recserve.schemas.lfm import LfmFit


def fit(table: Table | None, request: LfmFit, progress: Progress = SILENT) -> Fitted:
    check_source(request)
    preparing = 0.15 if request.source else 0.0
    training = read_training(table, request, progress.part(0, preparing / 2))
    asked = plan(request, training.has_ratings)
    weighed = weigh(training, progress.part(preparing / 2, preparing, "merging pairs"))
    notes = training.notes + weighed.merging_notes + asked.notes
    if asked.ranking is not None:
        require_interest(weighed, training.columns)
        notes += weighed.ranking_notes
    else:
        weighed = weighed.without_strengths()

    progress = progress.part(preparing, 1)
    share = {"rating": 1.0, "both": 0.5, "ranking": 0.0}[asked.task]
    rated = factors = ranked = None
    if asked.rating is not None:
        rated = rating.fit(_ratings(*training.pairs), asked.rating, progress.part(0, share, "fitting ratings"))
    # The crew may now let go of them.
    training = replace(training, pairs=[])
    if asked.ranking is not None:
        factors, ranked = _fit_ranking(weighed, asked.ranking, request.seed, progress.part(share, 1))

    damping = weighed.damping
    model = LfmModel(
        training.users,
        training.items,
        training.columns,
        weighed.histories(progress.part(1, 1, "collecting the model")),
        (weighed.popularity / len(training.users)).astype(np.float32),
        damping,
        damping.typical_weight if "weight" in training.columns else None if training.has_ratings else 1.0,
        factors,
        rated.model if rated else None,
    )
    parts = [part for part in (ranked, rated) if part]
    counts = {"users": len(training.users), "items": len(training.items), "pairs": weighed.strengths.nnz}
    notes += [note for part in parts for note in part.notes if note not in notes]
    return Fitted(
        model,
        _params(asked, ranked, rated) | {"seed": request.seed},
        {"rows": training.rows} | counts | {"columns": training.columns, "notes": notes},
        {name: value for part in parts for name, value in part.metrics.items()},
        " ".join(part.summary for part in parts),
    )


def _fit_ranking(weighed: Weighed, given: dict[str, Any], seed: int, progress: Progress) -> tuple[Factors, RankingCard]:
    share, strengths = 0.0 if tuning.is_lean(given) else 0.8, weighed.strengths
    choice = tuning.choose(strengths, given, weighed.times, seed, progress.part(0, share, "choosing parameters"))
    factors = tuning.train(strengths, choice, seed, progress.part(share, 1, "fitting the ranking"))
    return factors, describe(factors, choice.validation, given, weighed.times is not None)


def _ratings(pairs: Pairs) -> rating.Ratings:
    assert pairs.rating is not None
    ratings = rating.Ratings(entry_rows(pairs.matrix(pairs.rating)), pairs.item, pairs.rating, *pairs.shape, pairs.time)
    rated = ~np.isnan(pairs.rating)
    return ratings if rated.all() else ratings[rated]


def _params(asked: Plan, ranked: RankingCard | None, rated: rating.RatingFit | None) -> dict[str, Any]:
    """With two models, each one's parameters are nested, and those that the request would set are also flat."""
    ranking, ratings = (part.params if part else {} for part in (ranked, rated))
    if not (ranked and rated):
        return {"task": asked.task} | ranking | ratings
    flat = ranking | ratings if asked.rating_leads else ratings | ranking | {"solver": ratings["solver"]}
    return {"task": asked.task} | flat | {"ranking": ranking, "rating": ratings}
