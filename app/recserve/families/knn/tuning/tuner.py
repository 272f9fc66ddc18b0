"""Choosing what the request leaves out: the scaling, the text's weight, the metric, k and the voting."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from recserve.data.features.encoder import Encoder
from recserve.evaluation.rows import folds, sample
from recserve.evaluation.search import Params, Trial, search
from recserve.families.knn.space import Points, Space
from recserve.families.knn.targets import VOTE_POWERS
from recserve.families.knn.tuning.column_weights import learn_weights, saturated
from recserve.families.knn.tuning.grid_search import GridResult, ParameterGrid, grid_search
from recserve.families.knn.tuning.labelled_rows import LabelledRows
from recserve.families.knn.tuning.mahalanobis import MOST_FEATURES, learn_mixing
from recserve.kernels.progress import Progress
from recserve.schemas.knn import KnnFit

LEARNED_SCALES = ("learned", "mahalanobis")

_KS = (1, 2, 3, 4, 5, 7, 9, 11, 15, 19, 25, 31, 41, 51)
_LARGER_KS = (71, 101, 151, 201, 301)
_SCALES = ("none", "standard", "robust")
_TEXT_WEIGHTS = (0.25, 1.0, 4.0, 16.0, 64.0)
# Of `saturated`, which reshapes the learned weights.
_KNEES = (0.0, 0.3, 0.1)
_MOST_TRIALS, _MARGIN = 8, 0.002
_FOLDS = 3
_MOST_COLUMNS_WEIGHED = 1000

# Spaces are compared, and weights learned, on samples of at most so many rows and cells.
_SAMPLE_ROWS, _SAMPLE_CELLS, _LEARNING_CELLS, _FEWEST_SAMPLED = 25_000, 6_000_000, 1_000_000, 2000
# The work of one search for held-out rows, in the units of `_query_work`.
_TRIAL_WORK, _FINAL_WORK = 3e8, 6e8
_MOST_HELD_OUT, _FEWEST_HELD_OUT, _HELD_OUT_TO_REPORT = 10_000, 600, 1000


@dataclass(frozen=True, eq=False)
class Choice:
    """The parameters of a model, given or chosen, and how they did on held-out rows if they were validated."""

    scale: str
    space: Space
    k: int
    metric: str
    weights: str | None
    column_weights: np.ndarray | None = None
    validation: GridResult | None = None


@dataclass(frozen=True, eq=False)
class _CandidateSpace:
    """One way to scale the features."""

    scale: str
    space: Space
    fold_spaces: tuple[Space, ...] = ()
    """If the space was learned: for each fold, the one that was learned without it."""
    column_weights: np.ndarray | None = None


def open_parameters(request: KnnFit, encoder: Encoder) -> list[str]:
    """The parameters that apply to these features and are not given."""
    names = ["k", "metric", "weights"]
    if encoder.columns:
        names += ["scale", "text_weight"] if encoder.text_columns else ["scale"]
    return [name for name in names if getattr(request, name) is None]


def tune(examples: LabelledRows, encoder: Encoder, request: KnnFit, progress: Progress) -> Choice:
    return _Tuner(examples, encoder, request).run(progress)


class _Tuner:
    """Compares spaces on a `sample` of the rows, and then chooses k, the metric and the voting on `all` of them."""

    def __init__(self, examples: LabelledRows, encoder: Encoder, request: KnnFit) -> None:
        self.all, self.encoder, self.request = examples, encoder, request
        self.open = open_parameters(request, encoder)
        self.fold = folds(examples.groups, _FOLDS, self._rng(0))
        self.ks = [k for k in _KS if k <= len(examples) / 2]
        # Of equals, the first is chosen.
        metrics = ["cosine", "l2", "l1"] if encoder.text_columns else ["l2", "l1", "cosine"]
        if request.index == "approximate":
            metrics.remove("l1")
        self.grid = ParameterGrid(
            [request.k] if request.k else self.ks,
            [request.metric] if request.metric else metrics,
            [request.weights] if request.weights else list(VOTE_POWERS),
        )
        self.sample_rows = self._sample(np.arange(len(examples)), _SAMPLE_CELLS, self._rng(1))
        self.sample = examples.take(self.sample_rows)

    def run(self, progress: Progress) -> Choice:
        best, found = self._best_space(progress.part(0, 0.8, "choosing parameters"))
        grid, finishing = self.grid, progress.part(0.8, 1, "validating")
        # The best k grows with the rows, so it is chosen on all of them.
        if found is None or self.sample is not self.all:
            found = self._validate(best, grid, finishing.part(0, 0.5), final=True)
        larger = [k for k in _LARGER_KS if k <= len(self.all) / 2]
        if "k" in self.open and larger and found.k in _KS[-2:]:
            found = self._validate(best, replace(grid, ks=[*_KS, *larger]), finishing.part(0.5, 1), final=True)
        return Choice(best.scale, best.space, found.k, found.metric, found.weights, best.column_weights, found)

    def _best_space(self, progress: Progress) -> tuple[_CandidateSpace, GridResult | None]:
        """The best space, and its result on the sample if it was compared with others."""
        given, columns = self.request.scale, len(self.encoder.columns)
        scale = given or ("standard" if columns else "none")
        start = {
            "scale": "standard" if scale in LEARNED_SCALES else scale,
            "text_weight": self.request.text_weight or 1.0,
        }
        alternatives = {
            name: values for name, values in (("scale", _SCALES), ("text_weight", _TEXT_WEIGHTS)) if name in self.open
        }

        def plain(params: Params) -> _CandidateSpace:
            return _CandidateSpace(params["scale"], Space.of(self.encoder, **params))

        def attempt(params: Params, _: Trial | None, step: Progress) -> tuple[float, GridResult]:
            found = self._validate(plain(params), self.grid, step)
            return found.objective, found

        best = Trial(start, 0.0)
        if alternatives:
            best, _ = search(alternatives, start, attempt, progress.part(0, 0.3), _MOST_TRIALS, margin=_MARGIN)
        winner, found = plain(best.params), best.state
        if given not in LEARNED_SCALES and not (given is None and 1 < columns <= _MOST_COLUMNS_WEIGHED):
            return winner, found
        learned = [self._learned(best.params["text_weight"], progress.part(0.3, 0.6))]
        if given != "learned" and not self.encoder.text_columns and len(self.encoder.owners) <= MOST_FEATURES:
            learned.append(self._mahalanobis(learned[0], progress.part(0.6, 0.8)))
        if given:
            return learned[-1], None
        for at, candidate in enumerate(learned):
            result = self._validate(candidate, self.grid, progress.part(0.8 + 0.1 * at, 0.9 + 0.1 * at))
            if result.objective > found.objective:
                winner, found = candidate, result
        return winner, found

    def _learned(self, text_weight: float, progress: Progress) -> _CandidateSpace:
        """Weights are learned without each fold in turn, so that no row is scored by weights that it shaped."""
        start, owners = Space.of(self.encoder, "standard", text_weight), self.encoder.owners
        learned = [
            learn_weights(some, start, owners, rng, step)
            for some, rng, step in self._training_folds(progress.part(0, 0.85))
        ]
        mean = np.exp(np.log(learned).mean(axis=0))

        def shaped(knee: float) -> _CandidateSpace:
            *by_fold, overall = (saturated(weights / weights.max(), knee) for weights in (*learned, mean))
            spaces = tuple(start.reweighted(weights[owners]) for weights in by_fold)
            return _CandidateSpace("learned", start.reweighted(overall[owners]), spaces, overall)

        def attempt(params: Params, _: Trial | None, step: Progress) -> tuple[float, None]:
            grid = ParameterGrid(self.ks, ["l1"], ["distance"])
            return self._validate(shaped(**params), grid, step).objective, None

        best, _ = search({"knee": _KNEES}, {"knee": _KNEES[1]}, attempt, progress.part(0.85, 1), len(_KNEES))
        return shaped(**best.params)

    def _mahalanobis(self, learned: _CandidateSpace, progress: Progress) -> _CandidateSpace:
        """A matrix on top of each fold's weights, learned without that fold too."""
        spaces = tuple(
            replace(space, mixing=learn_mixing(some, space, rng, step))
            for space, (some, rng, step) in zip(learned.fold_spaces, self._training_folds(progress), strict=True)
        )
        mean = np.mean(np.array([space.mixing for space in spaces]), axis=0)
        return _CandidateSpace("mahalanobis", replace(learned.space, mixing=mean), spaces, learned.column_weights)

    def _training_folds(self, progress: Progress) -> Iterator[tuple[LabelledRows, np.random.Generator, Progress]]:
        """For each fold, a sample of the other rows without their text."""
        numeric = replace(self.all, points=Points(self.all.points.dense))
        for fold in range(_FOLDS):
            rng = self._rng(3 + fold)
            rows = self._sample(np.flatnonzero(self.fold != fold), _LEARNING_CELLS, rng)
            yield numeric.take(rows), rng, progress.part(fold / _FOLDS, (fold + 1) / _FOLDS, "weighing columns")

    def _validate(
        self, candidate: _CandidateSpace, grid: ParameterGrid, progress: Progress, final: bool = False
    ) -> GridResult:
        examples, fold = (self.all, self.fold) if final else (self.sample, self.fold[self.sample_rows])
        affordable = int((_FINAL_WORK if final else _TRIAL_WORK) / _query_work(examples.points, grid.ks[-1]))
        count = min(max(affordable, _FEWEST_HELD_OUT), _MOST_HELD_OUT if self.open else _HELD_OUT_TO_REPORT)
        # Where one fold has enough rows, one index serves a learned space too.
        pool = first if len(first := np.flatnonzero(fold == 0)) >= count else np.arange(len(examples))
        rows = pool[sample(len(pool), count, self._rng(2))]
        parts = [(rows[fold[rows] == at], space) for at, space in enumerate(candidate.fold_spaces)]
        return grid_search(
            examples, [part for part in parts if len(part[0])] or [(rows, candidate.space)], grid, progress
        )

    def _sample(self, rows: np.ndarray, cells: int, rng: np.random.Generator) -> np.ndarray:
        most = min(_SAMPLE_ROWS, max(_FEWEST_SAMPLED, cells // max(1, len(self.encoder.owners))))
        some = rows[sample(len(rows), most, rng)]
        # A row needs neighbours outside its own group, even where one group is nearly all the rows.
        groups = self.all.groups
        return np.union1d(some, rows[np.argmax(groups[rows] != groups[some[0]])])

    def _rng(self, use: int) -> np.random.Generator:
        """A random stream for each use, so that giving the chosen parameters makes the same model again."""
        return np.random.default_rng([self.request.seed, use])


def _query_work(points: Points, k: int) -> float:
    """A rough cost of one query in nanoseconds: the scan, and the rows that enter the best k on the way."""
    rows, width = points.dense.shape
    entering = k * (1 + np.log(max(rows / k, 1)))
    if points.text is None:
        return rows * (width + 8) / 150 + entering * (80 + width / 2)
    postings = np.sum(np.bincount(points.text.indices).astype(float) ** 2) / rows
    return postings + rows * (1 + width / 4) + entering * 40
