"""What the signals are fitted on: a log, and the matrices that several of them learn from."""

import numpy as np
from scipy.linalg import solve
from scipy.sparse import csr_array, hstack, vstack

from recserve.families.lfm.ranking import tuning
from recserve.kernels.progress import Progress
from recserve.recommender.model import RecommenderModel
from recserve.recommender.state.baskets import basket_shares, length_normalized, repeat_shares
from recserve.recommender.state.content import Content
from recserve.recommender.training.link_kernels import fill_windows
from recserve.recommender.training.log import TrainingLog

_MOST_SEQUENCE_EVENTS = 3_000_000
_MOST_TERMS, _TERM_PENALTY = 2500, 3.0


class TrainingData:
    """The input of `Signal.fit`, which must not change it. Some user or guest of the log must like something."""

    def __init__(
        self,
        log: TrainingLog,
        content: Content,
        lfm_choice: tuning.Choice | None,
        seed: int,
        effort: float = 0.0,
        trial: RecommenderModel | None = None,
    ) -> None:
        """`lfm_choice` has the settings of the factors. It is None if only guests like anything."""
        self.log, self.lfm_choice, self.seed, items = log, lfm_choice, seed, log.shape[1]
        self.effort = effort
        """Scales the work of the sequence model, which 0 leaves out."""
        self.trial = trial
        """For the final model: the one that was validated, with its learned blends. A signal may go on from it."""
        self.liked = log.only(log.liked)
        """The log of the events in favour of an item."""
        self.has_users = len(self.liked.events) > 0
        self.ordered, self.has_baskets = log.ordered and self.has_users, log.has_baskets or not self.has_users
        self.user_counts = np.bincount(log.likings.indices, minlength=items).astype(np.float32)

        self.user_baskets = basket_shares(self.liked.events, self.liked.baskets, items)
        self.guest_baskets = basket_shares(log.guest_purchases, log.guest_purchases.basket, items)
        self.basket_shares = vstack([self.user_baskets, self.guest_baskets], "csr")
        """(baskets, items), of users and guests. Where the log gives no baskets, they are visits or whole histories."""
        self.baskets = length_normalized(self.basket_shares)

        vectors = content.terms.vectors.settled
        self.described_items = vectors.shape[0]
        known = np.flatnonzero(self.user_counts[: self.described_items])
        item_counts = np.bincount(vectors[known].indices, minlength=vectors.shape[1])
        commonest = np.argsort(-item_counts, kind="stable")[: min(np.count_nonzero(item_counts), _MOST_TERMS)]
        self.terms = [content.numbering[term] for term in commonest.tolist()]
        """The commonest terms among the items that have users."""
        self.term_vectors = vectors[:, commonest]
        """(items, terms)."""
        self.term_vectors.resize(items, len(commonest))

    def regress_on_terms(self, items: np.ndarray, vectors: np.ndarray) -> np.ndarray:
        """float32[terms + 1, width]: a ridge regression of these items' vectors on their terms, intercept last."""
        design = hstack([self.term_vectors[items], np.ones((len(items), 1))], "csr")
        gram = (design.T @ design).toarray() + _TERM_PENALTY * np.eye(design.shape[1])
        return np.ascontiguousarray(solve(gram, design.T @ vectors, assume_a="pos"), np.float32)

    def sequences(self, progress: Progress) -> "Sequences":
        """The latest of the liked events that have a given time."""
        kept, time = self.liked.events.timed, self.liked.events.time
        if np.count_nonzero(kept) > _MOST_SEQUENCE_EVENTS:
            kept = kept & (time >= np.partition(time[kept], -_MOST_SEQUENCE_EVENTS)[-_MOST_SEQUENCE_EVENTS])
        progress.need(600 * int(np.count_nonzero(kept)), "the sequences of its events")
        return Sequences(self.liked.only(kept))


class Sequences:
    """Each user's events in time order, read through sliding windows."""

    def __init__(self, log: TrainingLog) -> None:
        _, self._items, pair = log.pairs
        self._log, self._pair = log, pair.astype(np.int32)
        self._scales = np.sqrt(repeat_shares(self._items, np.bincount(pair)))

    def windows(self, length: int, decay: float, first: int, step: int) -> csr_array:
        """(events, items): for each event, the same user's `length` events at the offsets first, first + step, ...

        The nth of them weighs decay^n, and less the further off in time it is.
        """
        events, room = self._log.events, length * len(self._pair)
        starts, columns, values = np.zeros(len(events) + 1, np.int32), np.empty(room, np.int32), np.empty(room, "f4")
        # The windows hold pairs of user and item at first, so that repeats can be weighed as they are in baskets.
        out = starts, columns, values
        fill_windows(events.user, self._pair, events.time, self._log.scale.gap, decay, first, step, out)
        pairs, values = columns[: starts[-1]], values[: starts[-1]]
        values *= self._scales[pairs]
        return csr_array((values, self._items[pairs], starts), shape=(len(events), self._log.shape[1]))
