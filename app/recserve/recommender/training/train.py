"""Fitting every signal on one log."""

from itertools import pairwise

import numpy as np

from recserve.families.lfm.ranking import tuning
from recserve.kernels.progress import Progress
from recserve.recommender.model import RecommenderModel
from recserve.recommender.ranking.blend import Blend, BlendName
from recserve.recommender.signals import SIGNALS, priors
from recserve.recommender.signals.sequence import NextInSequence
from recserve.recommender.state.content import Content
from recserve.recommender.training.data import TrainingData
from recserve.recommender.training.log import MOST_REPEATS, TrainingLog

_LEARNED_BLENDS: tuple[BlendName, ...] = ("recommend", "newcomer", "repeats", "together")
# For reports of progress: the sequence model takes about as long as so many other signals.
_SEQUENCE_WORK = 30


def train(
    log: TrainingLog,
    content: Content,
    lfm_choice: tuning.Choice | None,
    seed: int,
    progress: Progress,
    effort: float = 0.0,
    trial: RecommenderModel | None = None,
) -> RecommenderModel:
    """A model whose blends are still the priors. See `TrainingData` for the arguments."""
    data = TrainingData(log, content, lfm_choice, seed, effort, trial)
    work = np.cumsum([0, *(1 + _SEQUENCE_WORK * effort * data.ordered * (kind is NextInSequence) for kind in SIGNALS)])
    spans = pairwise((work / work[-1]).tolist())
    signals = {kind.name: kind.fit(data, progress.part(*span)) for kind, span in zip(SIGNALS, spans, strict=True)}
    events = np.minimum(np.bincount(data.liked.pairs[2]), MOST_REPEATS).sum()
    odds = 3 + float(np.log((events - log.likings.nnz + 1) / (events + 2))) if data.has_users else 0.0
    return RecommenderModel(
        scale=log.scale,
        ordered=data.ordered,
        has_baskets=data.has_baskets,
        user_counts=data.user_counts,
        terms=data.terms,
        signals={name: learned for name, learned in signals.items() if learned},
        blends=assumed_blends(data.ordered),
        repeat_odds=np.full(2, odds),
    )


def assumed_blends(ordered: bool) -> dict[BlendName, Blend]:
    """The blends that a fit learns, as they are before it does."""
    names = [name for name in _LEARNED_BLENDS if ordered or name != "newcomer"]
    return {name: Blend.assumed(priors(name, ordered)) for name in names}
