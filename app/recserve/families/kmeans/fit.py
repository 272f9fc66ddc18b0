"""From a table to a k-means model and its card."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from recserve.data.cells import counted, listed, quoted
from recserve.data.features.columns import join_texts
from recserve.data.features.encoder import Encoder
from recserve.data.features.fit import fit_encoder
from recserve.data.features.spread import encode_source
from recserve.data.features.tall import Tall
from recserve.data.roles import find_role, is_given, note_unused_fields, row_ids
from recserve.data.sources import Source
from recserve.data.table import ArrayTable, Table
from recserve.data.vocabulary import Vocabulary
from recserve.errors import Invalid
from recserve.families.base import Fitted
from recserve.families.kmeans import card
from recserve.families.kmeans.describing import describe, readable_terms, telling_terms
from recserve.families.kmeans.judging import judge
from recserve.families.kmeans.lloyd import default_tolerance
from recserve.families.kmeans.model import KMeansModel, Profile
from recserve.families.kmeans.picture import take_picture
from recserve.families.kmeans.solver import Solution, solve
from recserve.families.kmeans.topics import Topics, solve_text
from recserve.kernels.progress import Progress
from recserve.schemas.kmeans import KMeansFit


def fit(table: Table, request: KMeansFit, progress: Progress) -> Fitted:
    ids, id_column = row_ids(table, request)
    note_unused_fields(table, request, ("id", "target", "feature", "text"))
    encoder, values, offset, text = _encode(table, request, id_column, progress.part(0, 0.15, "encoding"))
    init = request.init if isinstance(request.init, str) else _given_centroids(request.init, encoder)
    tolerance = default_tolerance(table.rows) if request.tolerance is None else request.tolerance
    solving = progress.part(0.15, 0.95)
    one_cluster_inertia = table.rows * float(np.sum((encoder.statistics.deviation / encoder.spread) ** 2))
    if text is None:
        start = init if isinstance(init, str) else encoder.scaled(init.copy()) + offset
        solution = solve(
            values, request.k, request.seed, solving, init=start, max_iter=request.max_iter, tolerance=tolerance
        ).moved(-offset)
        topics, view = None, values
        picture = take_picture(encoder, view, solution.labels, solution.initial_centroids, solution.centroids, offset)
    else:
        assert isinstance(values, np.ndarray)
        found = solve_text(values, text, request.k, request.seed, solving, str(init), request.max_iter, tolerance)
        solution, topics, view = found.solution, found.topics, found.sketch
        one_cluster_inertia = found.one_cluster_inertia
        picture = take_picture(encoder, view, solution.labels, found.sketched_start, None)
        if found.wordless and not encoder.columns:
            table.note(f"put {counted(found.wordless, 'text')} with no word to go by in cluster 0")

    if isinstance(table, Source) and request.k is None:
        table.note("k is chosen on a seeded, weighted sample if `source` has many rows; all are then fitted")

    progress.part(0.95, 1, "describing")
    k = len(solution.sizes)
    profile = _profile(table, encoder, ids, solution, topics)
    if not isinstance(init, str):
        profile = replace(profile, initial_centroids=init)
    clusters = solution.labels.astype(np.min_scalar_type(k))
    verdict = judge(view, solution.labels, k, request.seed)
    metrics = card.metrics(solution, one_cluster_inertia, verdict)
    columns = {"id": id_column, "features": [column.name for column in encoder.columns], "text": encoder.text_columns}
    return Fitted(
        KMeansModel(encoder, solution.centroids, topics, profile, ids, clusters, picture, solution.curve),
        {
            "k": k,
            "init": request.init,
            "max_iter": request.max_iter,
            "tolerance": tolerance,
            "scale": encoder.scale,
            "seed": request.seed,
        },
        {
            "rows": table.rows,
            "columns": {role: named for role, named in columns.items() if named},
            "notes": table.notes,
        },
        metrics,
        card.summary(solution, metrics["explained"], verdict, sketched=topics is not None),
    )


class _Features(NamedTuple):
    encoder: Encoder
    values: np.ndarray | Tall
    """The scaled features plus `offset`."""
    offset: np.ndarray
    text: csr_array | None


def _encode(table: Table, request: KMeansFit, id_column: str | None, progress: Progress) -> _Features:
    """A column of known labels is left out, as kNN leaves it out, so that the clusters can be compared with it."""
    target = None
    if request.feature_columns is None or is_given(request, "target"):
        target = find_role(table, request, "target")
    if target and not is_given(request, "target"):
        table.note(f"left out {quoted(target)} as a feature: it holds labels. Set `target_column` to null to use it")
    # Beside a date or a category, numbers without names are no coordinates of one space.
    are_points = not table.named and all(table.kind(name) in ("number", "vector", "empty") for name in table.columns)
    scale = request.scale or ("none" if are_points else "standard")
    if isinstance(table, Source):
        encoder, spread = encode_source(table, request, scale, [id_column, target], progress)
        return _Features(encoder, spread, np.zeros_like(encoder.centre), None)
    encoded = fit_encoder(table, request, scale, [id_column, target], progress, narrow=scale == "none")
    encoder, matrix = encoded.encoder, encoded.matrix
    if matrix.dtype == np.float32 and encoded.text is None:
        # Centring would round it.
        return _Features(encoder, matrix, encoder.centre, None)
    scaled = encoder.scaled(matrix.astype(np.float64, copy=False))
    return _Features(encoder, scaled, np.zeros_like(encoder.centre), encoded.text)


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
        return encoder.read(ArrayTable(centroids, tuple(map(str, range(width))), named=False))
    raise Invalid(
        f"init: each centroid has {counted(width, 'number')}, but there are {counted(len(names), 'feature')}: "
        f"{listed(names)}. Give one number for each, in that order."
    )


def _profile(table: Table, encoder: Encoder, ids: Vocabulary, solution: Solution, topics: Topics | None) -> Profile:
    features, first = encoder.feature_names, encoder.unscaled(solution.initial_centroids)
    last, found = encoder.unscaled(solution.centroids), encoder.statistics
    # Rounding must not put a mean outside its column's range, as a share of -1e-17.
    last = np.where(solution.sizes[:, None] > 0, last.clip(found.low, found.high), last)
    if topics is None or encoder.vectorizer is None:
        return Profile(features, last, first, solution.sizes, describe(encoder, ids, solution, last, [[]] * len(last)))
    readable = readable_terms(encoder.vectorizer, topics.terms, join_texts(table, encoder.text_columns))
    written, places = encoder.vectorizer.written, telling_terms(topics, solution.sizes, readable)
    shown = np.array(list(dict.fromkeys(np.concatenate(places))), np.intp)
    return Profile(
        features + written.take(topics.terms[shown]),
        np.hstack([last, topics.centroids.take(shown, axis=1)]),
        np.hstack([first, topics.initial_centroids.take(shown, axis=1)]),
        solution.sizes,
        describe(encoder, ids, solution, last, [written.take(topics.terms[each]) for each in places]),
    )
