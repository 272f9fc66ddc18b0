"""Learning the sources of the signals from a log: factors, links between items, and what terms predict."""

import numpy as np
from scipy.linalg import solve
from scipy.sparse import csr_array, hstack, vstack

from recserve.families.lfm.ranking import tuning
from recserve.kernels.progress import Progress
from recserve.recommender import priors
from recserve.recommender.model import RecommenderModel, TermModel
from recserve.recommender.ranking.blend import Blend
from recserve.recommender.repeats import repeat_rates
from recserve.recommender.state.baskets import basket_shares, levelled, repeat_shares, thinned
from recserve.recommender.state.content import Content
from recserve.recommender.training.link_kernels import fill_windows
from recserve.recommender.training.links import associate, lift, regress
from recserve.recommender.training.log import MOST_REPEATS, TrainingLog

_MOST_SEQUENCE_EVENTS = 3_000_000
_MOST_TERMS = 2500
# How many users one user can count as for a pair of neighbours.
_MOST_LINKED_LIKING = 2.0
_TERM_PENALTY = 3.0


def train(log: TrainingLog, content: Content, choice: tuning.Choice, seed: int, progress: Progress) -> RecommenderModel:
    """A model with assumed blends. Some user of the log must like something."""
    likings, liked = log.likings, log.only(log.liked)
    factors = tuning.train(likings, choice, seed, progress.part(0, 0.15)).items
    fans = np.bincount(likings.indices, minlength=log.shape[1]).astype(np.float32)
    own, guests = basket_shares(liked.events, liked.groups, log.shape[1]), _guest_baskets(log)
    visits = np.bincount(own.indices, np.minimum(MOST_REPEATS * own.data, 1), log.shape[1])
    shares = vstack([own, guests], "csr")

    users, baskets = levelled(likings.minimum(_MOST_LINKED_LIKING)), levelled(shares)
    links = {"neighbours": regress(users, users, progress.part(0.15, 0.35))}
    if log.ordered:
        links |= _sequence_links(liked, progress.part(0.35, 0.7))
    if log.ordered or log.has_baskets:
        links["basket"] = regress(baskets, baskets, progress.part(0.7, 0.85))
    links["company"] = associate(baskets, baskets, progress.part(0.85, 0.93))

    events = np.minimum(np.bincount(liked.pairs[2]), MOST_REPEATS).sum()
    repeated = np.log((events - likings.nnz + 1) / (events + 2))
    return RecommenderModel(
        units=log.units,
        fans=fans,
        guests=guests.sum(axis=0),
        repeat_rates=repeat_rates(visits, fans),
        factors=factors,
        links=links,
        has_baskets=log.has_baskets,
        terms=_learn_terms(content, factors.vectors, fans, thinned(shares), progress.part(0.93, 1)),
        discovery=Blend.assumed(priors.discovery(log.ordered)),
        repeat_odds=(3 + float(repeated),) * 2,
        together=Blend.assumed(priors.together(log.ordered)),
    )


def train_on_guests(log: TrainingLog, progress: Progress) -> RecommenderModel:
    """For a log in which no user likes anything. Baskets are all there is, so they also give the neighbours."""
    guests = _guest_baskets(log)
    baskets = levelled(guests)
    together = regress(baskets, baskets, progress.part(0, 0.6))
    company = associate(baskets, baskets, progress.part(0.6, 1))
    return RecommenderModel(
        units=log.units,
        fans=np.zeros(log.shape[1], np.float32),
        guests=guests.sum(axis=0),
        links={"neighbours": together, "basket": together, "company": company},
        has_baskets=True,
    )


def _guest_baskets(log: TrainingLog) -> csr_array:
    return basket_shares(log.guest_purchases, log.guest_purchases.basket, log.shape[1])


def _sequence_links(log: TrainingLog, progress: Progress) -> dict[str, csr_array]:
    """ "next" regresses the coming events on the last ones; "nearby" counts what came shortly before or after."""
    kept, time = log.events.timed, log.events.time
    if np.count_nonzero(kept) > _MOST_SEQUENCE_EVENTS:
        kept = kept & (time >= np.partition(time[kept], -_MOST_SEQUENCE_EVENTS)[-_MOST_SEQUENCE_EVENTS])
    log = log.only(kept)
    events, (_, items, pair) = log.events, log.pairs
    # The windows hold pairs of user and item at first, so that each entry can be weighed as in a basket.
    pair, scales = pair.astype(np.int32), np.sqrt(repeat_shares(items, np.bincount(pair)))
    progress.need(600 * len(events), "the sequences of its events")

    def windows(length: int, decay: float, first: int, step: int) -> csr_array:
        room = length * len(events)
        starts, columns, values = np.zeros(len(events) + 1, np.int32), np.empty(room, np.int32), np.empty(room, "f4")
        fill_windows(events.user, pair, events.time, log.units.gap, decay, first, step, (starts, columns, values))
        pairs, values = columns[: starts[-1]], values[: starts[-1]]
        values *= scales[pairs]
        return csr_array((values, items[pairs], starts), shape=(len(events), log.shape[1]))

    following = regress(windows(10, 0.7, 0, -1), windows(6, 0.7, 1, 1), progress.part(0, 0.7))
    around = windows(10, 0.8, 1, 1) + windows(10, 0.8, -1, -1) * np.float32(0.6)
    return {"next": following, "nearby": associate(windows(1, 1.0, 0, 1), around, progress.part(0.7, 1))}


def _learn_terms(
    content: Content, vectors: np.ndarray, fans: np.ndarray, shares: csr_array, progress: Progress
) -> TermModel | None:
    if not content.counts.nnz:
        return None
    known = np.flatnonzero(fans[: content.counts.shape[0]])
    holders = np.bincount(content.vectors[known].indices, minlength=content.counts.shape[1])
    commonest = np.argsort(-holders, kind="stable")[: min(np.count_nonzero(holders), _MOST_TERMS)]
    if not len(commonest):
        return None
    names = list(content.numbers)
    terms = [names[term] for term in commonest.tolist()]
    described = content.vectors[:, commonest]
    described.resize(len(fans), len(terms))

    design = hstack([described[known], np.ones((len(known), 1))], "csr")
    gram = (design.T @ design).toarray() + _TERM_PENALTY * np.eye(len(terms) + 1)
    factors = solve(gram, design.T @ vectors[known], assume_a="pos").astype(np.float32)
    kinds = (shares @ described).sign()
    complements = lift(kinds, shares, described.T.tocsr(), progress)
    return TermModel(terms, np.ascontiguousarray(factors), complements)
