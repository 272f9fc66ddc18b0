"""From a table to a k-means model and its card."""

from dataclasses import dataclass, replace

import numpy as np

from recserve.data.features.columns import join_texts
from recserve.data.features.encoder import Encoder, Scale
from recserve.data.features.fit import fit_encoder
from recserve.data.features.logarithms import LogColumns, take_logarithms, undo_logarithms
from recserve.data.messages import counted, listed, quoted
from recserve.data.roles.columns import find_role, is_given, note_unused_fields, row_ids
from recserve.data.table.base import ArrayTable, Table
from recserve.data.vocabulary import Vocabulary
from recserve.errors import Invalid
from recserve.families.base import Fitted
from recserve.families.kmeans.model import KMeansModel, Profile
from recserve.families.kmeans.report import card
from recserve.families.kmeans.report.descriptions import describe, distinctive_terms, readable_terms
from recserve.families.kmeans.report.picture import Picture, take_picture
from recserve.families.kmeans.solver.lloyd import default_tolerance
from recserve.families.kmeans.solver.points import Dataset, Points
from recserve.families.kmeans.solver.silhouette import silhouette_test
from recserve.families.kmeans.solver.solve import Solution, solve
from recserve.families.kmeans.solver.text import TextSolution, Topics, solve_text
from recserve.kernels.progress import Progress
from recserve.schemas.kmeans import KMeansFit


def fit(table: Table, request: KMeansFit, progress: Progress) -> Fitted:
    setup = Setup.of(table, request)
    encoding, narrow = progress.part(0, 0.15, "encoding"), setup.scale == "none"
    encoded = fit_encoder(table, request, setup.scale, setup.other_columns, encoding, narrow, setup.log_columns)
    encoder, values, text = encoded.encoder, encoded.matrix, encoded.text
    del encoded
    # The solver gets the scaled features plus `offset`. float32 is not centred, which would round it.
    if values.dtype == np.float32 and text is None:
        offset = encoder.centre
    else:
        values, offset = encoder.scaled(values.astype(np.float64, copy=False)), np.zeros_like(encoder.centre)

    k, seed, max_iter, init = request.k, request.seed, request.max_iter, setup.init(encoder, offset)
    solving, topics = progress.part(0.15, 0.95), None
    if text is None:
        solution = solve(values, k, seed, solving, init=init, max_iter=max_iter, tolerance=setup.tolerance)
        solution, points = solution.moved(-offset), Points.of(values)
        picture = take_picture(encoder, points, solution.labels, solution.initial_centroids, solution.centroids, offset)
    else:
        topics = solve_text(values, text, k, seed, solving, str(init), max_iter, setup.tolerance)
        solution, points = topics.solution, Points.of(topics.sketch)
        picture = take_picture(encoder, points, solution.labels, topics.sketched_start, None)
        if topics.wordless and not encoder.columns:
            table.note(f"put {counted(topics.wordless, 'text')} with no word to go by in cluster 0")
    progress.part(0.95, 1, "describing")
    return setup.finish(encoder, solution, points, picture, topics)


@dataclass(frozen=True)
class Setup:
    """A request with its defaults resolved against the table."""

    table: Table
    request: KMeansFit
    ids: Vocabulary
    id_column: str | None
    target: str | None
    """A column of known labels. It is no feature, so that the clusters can be compared with it."""
    scale: Scale
    tolerance: float

    @classmethod
    def of(cls, table: Table, request: KMeansFit) -> "Setup":
        ids, id_column = row_ids(table, request)
        note_unused_fields(table, request, ("id", "target", "feature", "text"))
        target = None
        if request.feature_columns is None or is_given(request, "target"):
            target = find_role(table, request, "target")
        if target and not is_given(request, "target"):
            advice = "Set `target_column` to null to use it"
            table.note(f"left out {quoted(target)} as a feature: it holds labels. {advice}")
        # Unnamed numbers are taken for coordinates, which need no scaling, unless a date or category is among them.
        numeric = ("number", "vector", "empty")
        are_points = not table.named and all(table.kind(name) in numeric for name in table.columns)
        scale = request.scale or ("none" if are_points else "standard")
        tolerance = default_tolerance(table.rows) if request.tolerance is None else request.tolerance
        return cls(table, request, ids, id_column, target, scale, tolerance)

    @property
    def other_columns(self) -> list[str | None]:
        """The columns that are no features."""
        return [self.id_column, self.target]

    @property
    def log_columns(self) -> LogColumns:
        """Whoever gives a scale or the first centroids has the columns in mind as they are."""
        request = self.request
        if request.log_columns is not None:
            return request.log_columns
        return "auto" if request.scale is None and self.scale != "none" and isinstance(request.init, str) else ()

    def init(self, encoder: Encoder, offset: np.ndarray | float = 0.0) -> str | np.ndarray:
        """The solver's `init`: the name of a method, or the given centroids, scaled and moved by `offset`."""
        init = self.request.init
        if isinstance(init, str):
            return init
        return encoder.scaled(take_logarithms(_given_centroids(init, encoder), encoder.columns)) + offset

    def finish(
        self,
        encoder: Encoder,
        solution: Solution,
        points: Dataset,
        picture: Picture,
        text: TextSolution | None = None,
    ) -> Fitted:
        """Make the model and its card. The silhouette is measured on a sample of `points`."""
        table, request, k, topics = self.table, self.request, len(solution.sizes), text.topics if text else None
        profile = _profile(table, encoder, self.ids, solution, topics)
        if not isinstance(request.init, str):
            profile = replace(profile, initial_centroids=_given_centroids(request.init, encoder))
        clusters = solution.labels.astype(np.min_scalar_type(k))
        silhouette = silhouette_test(points, solution.labels, k, request.seed)
        variance = float(np.sum((encoder.statistics.deviation / encoder.spread) ** 2))
        metrics = card.metrics(solution, text.one_cluster_inertia if text else table.rows * variance, silhouette)
        features = [column.name for column in encoder.columns]
        columns = {"id": self.id_column, "features": features, "text": encoder.text_columns}
        return Fitted(
            KMeansModel(encoder, solution.centroids, topics, profile, self.ids, clusters, picture, solution.curve),
            {
                "k": k,
                "init": request.init,
                "max_iter": request.max_iter,
                "tolerance": self.tolerance,
                "scale": encoder.scale,
                "log_columns": encoder.log_columns,
                "seed": request.seed,
            },
            {
                "rows": table.rows,
                "columns": {role: named for role, named in columns.items() if named},
                "notes": table.notes,
            },
            metrics,
            card.summary(solution, metrics["explained"], silhouette, sketched=topics is not None),
        )


def _given_centroids(init: list[list[float]], encoder: Encoder) -> np.ndarray:
    """float64 (k, features) in the data's own units."""
    if encoder.text_columns:
        raise Invalid("init: centroids cannot be given for text. Leave `init` out, or name a method.")
    centroids, names = np.array(init), encoder.feature_names
    width = centroids.shape[1]
    if width == len(names):
        return centroids
    # They may be written like the table's rows, with columns that turned out not to be features.
    if all(column.kind == "number" for column in encoder.columns) and width in map(len, encoder.layouts):
        rows = ArrayTable(centroids, tuple(map(str, range(width))), named=False)
        return undo_logarithms(encoder.read(rows), encoder.columns)
    raise Invalid(
        f"init: each centroid has {counted(width, 'number')}, but there are {counted(len(names), 'feature')}: "
        f"{listed(names)}. Give one number for each, in that order."
    )


def _profile(table: Table, encoder: Encoder, ids: Vocabulary, solution: Solution, topics: Topics | None) -> Profile:
    features, first = encoder.feature_names, encoder.unscaled(solution.initial_centroids)
    last, found = encoder.unscaled(solution.centroids), encoder.statistics
    # Rounding must not put a mean outside its column's range, as a share of -1e-17.
    last = np.where(solution.sizes[:, None] > 0, last.clip(found.low, found.high), last)
    first, last = undo_logarithms(first, encoder.columns), undo_logarithms(last, encoder.columns)
    if topics is None or encoder.vectorizer is None:
        return Profile(features, last, first, solution.sizes, describe(encoder, ids, solution, last, [[]] * len(last)))
    readable = readable_terms(encoder.vectorizer, topics.terms, join_texts(table, encoder.text_columns))
    written, places = encoder.vectorizer.written, distinctive_terms(topics, solution.sizes, readable)
    shown = np.array(list(dict.fromkeys(np.concatenate(places))), np.intp)
    return Profile(
        features + written.take(topics.terms[shown]),
        np.hstack([last, topics.centroids.take(shown, axis=1)]),
        np.hstack([first, topics.initial_centroids.take(shown, axis=1)]),
        solution.sizes,
        describe(encoder, ids, solution, last, [written.take(topics.terms[each]) for each in places]),
    )
