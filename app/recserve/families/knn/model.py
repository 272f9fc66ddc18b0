"""A fitted kNN model and its queries."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from threading import Lock
from typing import Any, NotRequired, TypedDict

import numpy as np
import polars as pl

from recserve.data.features.encoder import Encoder
from recserve.data.table.base import Table
from recserve.data.vocabulary import Vocabulary
from recserve.errors import Invalid
from recserve.evaluation.rows import auc, class_metrics
from recserve.families.knn.approximate.index import Graph, GraphIndex
from recserve.families.knn.calibration import Calibration, ClassCalibration, IntervalCalibration
from recserve.families.knn.exact.index import Index, build_index
from recserve.families.knn.labels import read_actual
from recserve.families.knn.plots import ValidationPlots, distance_panel
from recserve.families.knn.space import Neighbours, Points, Space
from recserve.families.knn.targets import ClassTarget, NumericTarget, Predictions, Target
from recserve.families.panels import Panel
from recserve.schemas.knn import KnnEvaluate

_BATCH_NEIGHBOURS = 1 << 22
# From here on, Polars writes ids sooner than Python makes strings of them.
_MANY_IDS = 2000
_PLOTTED_ROWS, _PLOTTED_RANKS = 30, 30


class NearestRows(TypedDict):
    """The ids, distances and targets of each query's neighbours, [queries, k] each."""

    neighbors: list[list[str]] | pl.Series
    distances: np.ndarray
    labels: NotRequired[list[Any] | np.ndarray]


class Evaluation(TypedDict):
    """For each `k` and `metric`, the scores on so many labelled rows."""

    results: list[dict[str, Any]]
    rows: int


@dataclass(frozen=True, eq=False)
class KnnModel:
    """The training rows, and the parameters that queries are answered with. Any thread may query it.

    The exact index is built at the first query, under a lock of its own. It is never stored, since its layout suits one
    kind of processor.
    """

    encoder: Encoder
    ids: Vocabulary
    points: Points
    space: Space
    k: int
    metric: str
    weights: str | None
    target: ClassTarget | NumericTarget | None
    target_column: str | None
    findings: ValidationPlots
    graph: Graph | None = None
    """The approximate index, if the fit asked for one."""
    calibration: Calibration | None = None
    """None if the model was not validated."""

    def reach(self, k: int | None) -> int:
        """How many neighbours a query for `k` gets."""
        return min(k or self.k, len(self.points))

    def neighbors(self, table: Table, k: int | None) -> NearestRows:
        k = self.reach(k)
        found = self._index.search(self._read(table), k)
        answer = NearestRows(neighbors=self._ids_of(found.rows), distances=found.distances)
        if self.target is not None:
            answer["labels"] = self.target.of_rows(found.rows)
        return answer

    def predict(self, table: Table, k: int | None, probabilities: bool = False) -> Predictions:
        target, weights = self._voting()
        if isinstance(target, NumericTarget):
            if probabilities:
                raise Invalid("`probabilities` are for classes, and this model predicts a number. Leave it out.")
            return self._regress(table, target, self.reach(k), weights)
        k, calibration = self.reach(k), self._class_calibration
        answer, shares = Predictions(predictions=[], confidences=[]), []
        for found in _batches(self._index, self._read(table), max(k, calibration.reach) if probabilities else k):
            winners, confidences = target.answer(found, k, weights)
            answer["predictions"] += winners
            answer["confidences"] += confidences
            if probabilities:
                shares.append(calibration.probabilities(target, found, k, weights))
        if probabilities:
            answer["classes"] = [target.labels[code] for code in target.order]
            answer["probabilities"] = np.vstack(shares).take(target.order, axis=1)
            self._note_uncalibrated(table, "`probabilities` are")
        return answer

    def evaluate(self, table: Table, request: KnnEvaluate) -> Evaluation:
        target, _ = self._voting()
        column = None if self.target_column is None else self.encoder.source(table, self.target_column)
        actual, rows = read_actual(table, request, target, column)
        queries = self._read(table).take(rows)
        asked = list(dict.fromkeys(request.k or [self.k]))
        results = []
        for metric in dict.fromkeys(request.metric or (self.metric,)):
            index = self._index if metric == self.metric else build_index(self.points, self.space, metric)
            scores = self._scores(index, queries, actual, np.array(sorted(asked)))
            results += [{"k": k, "metric": metric} | scores[k] for k in asked]
        return {"results": results, "rows": len(rows)}

    def plot(self) -> list[Panel]:
        if panels := self.findings.panels(self.target):
            return panels
        some = self.points.take(np.unique(np.linspace(0, len(self.points) - 1, _PLOTTED_ROWS).astype(int)))
        return [distance_panel(self._index.search(some.widened(), self.reach(_PLOTTED_RANKS)), self.metric)]

    def _ids_of(self, rows: np.ndarray) -> list[list[str]] | pl.Series:
        if rows.size >= _MANY_IDS:
            return self.ids.gather(rows)
        ids, k = self.ids.take(rows.ravel()), rows.shape[1]
        return [ids[at : at + k] for at in range(0, len(ids), k)]

    def _regress(self, table: Table, target: NumericTarget, k: int, weights: str) -> Predictions:
        calibration = self.calibration if isinstance(self.calibration, IntervalCalibration) else IntervalCalibration()
        parts = []
        for found in _batches(self._index, self._read(table), self.reach(max(k, calibration.reach))):
            means = target.predict(found, np.array([k]), weights)[0]
            parts.append((means, *calibration.interval(target, found, means)))
        means, low, high = np.hstack(parts)
        self._note_uncalibrated(table, "`low` and `high` are")
        return {"predictions": means.tolist(), "low": low, "high": high}

    def _scores(
        self, index: Index | GraphIndex, queries: Points, actual: np.ndarray, ks: np.ndarray
    ) -> dict[int, dict[str, Any]]:
        """The scores of each of the ascending `ks`, from one search."""
        (target, weights), calibration = self._voting(), self._class_calibration
        binary = target if isinstance(target, ClassTarget) and len(target.labels) == 2 else None
        predicted, positive = [], []
        for found in _batches(index, queries, self.reach(max(int(ks[-1]), calibration.reach if binary else 1))):
            predicted.append(target.predict(found, ks, weights))
            if binary:
                positive.append([calibration.probabilities(binary, found, self.reach(k), weights)[:, 1] for k in ks])
        by_k = np.hstack(predicted)
        scores: list[dict[str, Any]] = [{target.measure: target.score(each, actual)} for each in by_k]
        if isinstance(target, ClassTarget):
            for score, each in zip(scores, by_k, strict=True):
                score["per_class"] = class_metrics(each, actual, target.labels)
        for score, each in zip(scores, np.hstack(positive) if binary else (), strict=False):
            score["auc"] = auc(each[actual >= 0], actual[actual >= 0] == 1)
        return dict(zip(ks.tolist(), scores, strict=True))

    def _note_uncalibrated(self, table: Table, subject: str) -> None:
        if self.calibration is None:
            table.note(f"{subject} rough, since this version has no calibration on held-out rows")

    @cached_property
    def _class_calibration(self) -> ClassCalibration:
        return self.calibration if isinstance(self.calibration, ClassCalibration) else ClassCalibration()

    def _read(self, table: Table) -> Points:
        return Points(self.encoder.read(table), self.encoder.read_text(table))

    def _voting(self) -> tuple[Target, str]:
        if self.target is None or self.weights is None:
            raise Invalid(
                "This model was fitted without a target, so it only finds neighbours. Use `/neighbors`, or fit it "
                "again with `labels` or a `target_column`."
            )
        return self.target, self.weights

    @cached_property
    def _index(self) -> Index | GraphIndex:
        # Queries that arrive together wait for one build.
        with self.__dict__.setdefault("_building", Lock()):
            if "_index" not in self.__dict__:
                rows = self.points, self.space, self.metric
                self.__dict__["_index"] = build_index(*rows) if self.graph is None else GraphIndex(*rows, self.graph)
            return self.__dict__["_index"]


def _batches(index: Index | GraphIndex, queries: Points, k: int) -> Iterator[Neighbours]:
    """The neighbours of a run of queries at a time, so that a large k needs little memory."""
    size = max(1, _BATCH_NEIGHBOURS // k)
    if len(queries) <= size:
        yield index.search(queries, k)
        return
    for start in range(0, len(queries), size):
        yield index.search(queries.take(np.arange(start, min(start + size, len(queries)))), k)
