"""What a network that was trained on the order of events expects next."""

from collections.abc import Iterator
from typing import ClassVar

import numpy as np

from recserve.kernels.progress import Progress
from recserve.recommender.ranking.blend import Prior
from recserve.recommender.ranking.features import Feature, LazyFeature
from recserve.recommender.ranking.retrieval import Retrieval
from recserve.recommender.sequence.examples import Examples
from recserve.recommender.sequence.fit import fit
from recserve.recommender.sequence.prediction import Prediction, Predictor
from recserve.recommender.signals.base import Learned, Priors, Query, Signal
from recserve.recommender.state.scoring_state import ScoringState
from recserve.recommender.training.data import TrainingData

FEWEST_EXAMPLES = 20_000
"""With fewer, the network adds little to the links of the other signals."""


class _Chances(LazyFeature):
    def __init__(self, key: str, prediction: Prediction) -> None:
        super().__init__(key, prediction.at, attribution=prediction.attribution)
        self._prediction, self.proposes = prediction, True

    def propose(self, retrieval: Retrieval) -> None:
        retrieval.add(self._prediction.candidates())


class NextInSequence(Signal):
    """The network of `recommender.sequence`, which reads the history anew at each request."""

    name = "sequence"
    label = "follows from the latest items"
    priors: ClassVar[Priors] = {
        "recommend": {"sequence": Prior(0.1, 2, ordered=True)},
        "repeats": {"sequence": Prior(0.1, 0.2, ordered=True)},
    }

    @classmethod
    def fit(cls, data: TrainingData, progress: Progress) -> Learned:
        """The final model has a network only if the trial's had one, and validation gave that a weight."""
        earlier = data.trial.signals.get(cls.name) if data.trial else None
        if data.trial and not (earlier and cls.name in data.trial.blends["recommend"].curves()):
            return {}
        if not (data.ordered and data.effort):
            return {}
        examples = Examples(data.log, np.asarray(earlier["names"]) if earlier else None)
        return fit(examples, data, earlier, progress) if len(examples) >= FEWEST_EXAMPLES else {}

    def __init__(self, learned: Learned, state: ScoringState) -> None:
        self._predictor = Predictor(learned, len(state.model.user_counts)) if learned else None

    def recommend(self, query: Query) -> Iterator[Feature]:
        if query.recommends_by(self.name) and (prediction := self._predict(query)):
            yield _Chances(self.name, prediction)

    def repeats(self, query: Query) -> Iterator[Feature]:
        """How well each item would follow if it were new. A repeat is explained by itself, so this names no other."""
        if self.name in query.curves["repeats"] and (prediction := self._predict(query)):
            yield LazyFeature(self.name, prediction.at)

    def _predict(self, query: Query) -> Prediction | None:
        if "prediction" not in query.cache and self._predictor:
            query.cache["prediction"] = self._predictor.predict(query.history, query.state.model_terms)
        return query.cache.get("prediction")
