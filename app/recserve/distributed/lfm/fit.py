"""The driver of LFM. Compare `families.lfm.fit`, whose steps it follows."""

from dataclasses import replace
from functools import reduce

import numpy as np

from recserve.distributed.lfm import als
from recserve.distributed.lfm.matrix import PartitionedCsr
from recserve.distributed.lfm.pairs import read_pairs
from recserve.distributed.source.table import Source
from recserve.errors import Invalid
from recserve.evaluation.ranking import popularity
from recserve.families.base import Fitted
from recserve.families.lfm.fit import assemble
from recserve.families.lfm.inputs.pairs import Pairs
from recserve.families.lfm.inputs.weighting import require_interest
from recserve.families.lfm.model import Histories
from recserve.families.lfm.plan import plan_task
from recserve.families.lfm.ranking.card import describe
from recserve.families.lfm.ranking.tuning import search_share
from recserve.kernels.progress import Progress
from recserve.schemas.lfm import LfmFit

_ONLY_RANKS = "a fit from `source` only ranks: the ratings order the lists, but are not predicted"


def fit_lfm(source: Source, request: LfmFit, progress: Progress) -> Fitted:
    _require_ranking(request)
    executor = source.executor
    info, pairs = read_pairs(source, request, progress.part(0, 0.07))
    plan = plan_task(request.model_copy(update={"task": "ranking"}), info.has_ratings)
    assert plan.ranking is not None
    if info.has_ratings and request.task is None:
        info = replace(info, notes=[*info.notes, _ONLY_RANKS])

    merging = progress.part(0.07, 0.15, "merging pairs")
    weighting = pairs.weighting(merging.part(0, 0.8))
    parts = executor.persist(weighting.strengths, zip(pairs.parts))
    strengths = PartitionedCsr.of(executor, parts, pairs.starts, len(info.items), merging.part(0.8, 0.9))
    likes = reduce(np.add, strengths.map(popularity, progress=merging.part(0.9, 1)))
    require_interest(likes, info.columns)
    times = executor.persist(_times, zip(pairs.parts))
    # Without a handle to them, the workers free the pairs.
    del pairs

    ranking, chosen = progress.part(0.15, 1), search_share(plan.ranking)
    choice = als.choose(strengths, plan.ranking, times, request.seed, ranking.part(0, chosen, "choosing parameters"))
    factors = als.train(strengths, choice, request.seed, ranking.part(chosen, 1, "fitting the ranking"))
    ranked = describe(factors, choice.validation, plan.ranking, by_time="timestamp" in info.roles)
    histories = _histories(strengths, progress.part(1, 1, "collecting the model"))
    return assemble(info, plan, weighting, histories, likes, ranked, None, request.seed)


def _require_ranking(request: LfmFit) -> None:
    """Ratings are predicted by solvers that need all pairs in one place."""
    advice = "Leave it out, or send the rows as `data`."
    if request.task not in (None, "ranking"):
        raise Invalid(f"`task: {request.task}` cannot be fitted from `source`, which only ranks. {advice}")
    if request.solver not in (None, "als"):
        raise Invalid(f"`solver: {request.solver}` cannot fit from `source`; only `als` can. {advice}")
    if request.learning_rate is not None or request.biases:
        name = "biases" if request.biases else "learning_rate"
        raise Invalid(f"`{name}` is for predicting ratings, and a fit from `source` only ranks. {advice}")


def _times(pairs: Pairs) -> np.ndarray | None:
    return pairs.time


def _histories(matrix: PartitionedCsr, progress: Progress) -> Histories:
    """Fetched part by part into arrays of the final size, so that no process holds the pairs twice."""
    offsets = np.append(0, np.cumsum(matrix.row_counts)).astype(np.int32)
    items, strengths = np.empty(matrix.nnz, np.int32), None
    for rows, part in zip(matrix.slices, matrix.map(Histories.of, True, progress=progress), strict=True):
        entries = slice(offsets[rows.start], offsets[rows.stop])
        items[entries] = part.items
        if part.strengths is not None:
            strengths = np.ones(matrix.nnz, np.float32) if strengths is None else strengths
            strengths[entries] = part.strengths
    return Histories(offsets, items, strengths)
