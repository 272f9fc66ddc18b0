"""A fitted kNN model and its queries."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from threading import Lock
from typing import Any, TypedDict

import numpy as np
import polars as pl

from recserve.data.features.encoder import Encoder
from recserve.data.table.base import Table
from recserve.data.vocabulary import Vocabulary
from recserve.errors import Invalid
from recserve.families.knn.approximate.index import Graph, GraphIndex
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
    """The ids and distances of each query's neighbours, [queries, k] each."""

    neighbors: list[list[str]] | pl.Series
    distances: np.ndarray


class Evaluation(TypedDict):
    """For each `k` and `metric`, the `accuracy` or `rmse` on so many labelled rows."""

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

    def reach(self, k: int | None) -> int:
        """How many neighbours a query for `k` gets."""
        return min(k or self.k, len(self.points))

    def neighbors(self, table: Table, k: int | None) -> NearestRows:
        k = self.reach(k)
        found = self._index.search(self._read(table), k)
        if found.rows.size >= _MANY_IDS:
            return {"neighbors": self.ids.gather(found.rows), "distances": found.distances}
        ids = self.ids.take(found.rows.ravel())
        return {"neighbors": [ids[at : at + k] for at in range(0, len(ids), k)], "distances": found.distances}

    def predict(self, table: Table, k: int | None) -> Predictions:
        target, weights = self._voting()
        k = self.reach(k)
        ks = np.array([k])
        answer, *rest = (target.answer(found, ks, weights) for found in _batches(self._index, self._read(table), k))
        for more in rest:
            answer["predictions"] += more["predictions"]
            if "confidences" in more:
                answer["confidences"] += more["confidences"]
        return answer

    def evaluate(self, table: Table, request: KnnEvaluate) -> Evaluation:
        target, weights = self._voting()
        column = None if self.target_column is None else self.encoder.source(table, self.target_column)
        actual, rows = read_actual(table, request, target, column)
        queries = self._read(table).take(rows)
        asked = list(dict.fromkeys(request.k or [self.k]))
        ks = np.array(sorted(asked))
        results = []
        for metric in dict.fromkeys(request.metric or (self.metric,)):
            index = self._index if metric == self.metric else build_index(self.points, self.space, metric)
            batches = _batches(index, queries, self.reach(max(asked)))
            predicted = dict(zip(ks, np.hstack([target.predict(found, ks, weights) for found in batches]), strict=True))
            results += [{"k": k, "metric": metric, target.measure: target.score(predicted[k], actual)} for k in asked]
        return {"results": results, "rows": len(rows)}

    def plot(self) -> list[Panel]:
        if panels := self.findings.panels(self.target):
            return panels
        some = self.points.take(np.unique(np.linspace(0, len(self.points) - 1, _PLOTTED_ROWS).astype(int)))
        return [distance_panel(self._index.search(some.widened(), self.reach(_PLOTTED_RANKS)), self.metric)]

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
