"""From a table to a kNN model."""

import math

import numpy as np

from recserve.data.features.encoder import Encoder
from recserve.data.features.fit import fit_encoder
from recserve.data.messages import counted, listed, quoted
from recserve.data.roles.columns import find_role, note_unused_fields, row_ids
from recserve.data.table.base import Table
from recserve.data.vocabulary import Vocabulary
from recserve.errors import Invalid
from recserve.evaluation.rows import MOST_CLASSES_SHOWN, duplicate_groups
from recserve.families.base import Fitted
from recserve.families.knn.approximate.building import FEWEST_ROWS, build_graph
from recserve.families.knn.approximate.index import usearch_index
from recserve.families.knn.calibration import Calibration, ClassCalibration, IntervalCalibration
from recserve.families.knn.card import assess, summarize, summarize_recall
from recserve.families.knn.labels import read_target
from recserve.families.knn.model import KnnModel
from recserve.families.knn.space import Points, Space
from recserve.families.knn.targets import ClassTarget, Target
from recserve.families.knn.tuning.labelled_rows import LabelledRows
from recserve.families.knn.tuning.mahalanobis import MOST_FEATURES
from recserve.families.knn.tuning.tuner import LEARNED_SCALES, Choice, open_parameters, tune
from recserve.kernels.pool import map_blocks
from recserve.kernels.progress import Progress
from recserve.schemas.knn import KnnFit

_FEWEST_TO_VALIDATE = 20
_MOST_CELLS_TO_REPORT = 1_000_000
_ROWS_PER_COMBINATION = 10
_EMBEDDING_WIDTH = 32
_SEARCH_K, _VOTING_K = 10, 3
_TARGET_RECALL = 0.95
_BLOCK_CELLS = 1 << 18


def fit(table: Table, request: KnnFit, progress: Progress) -> Fitted:
    """Read the target and the features, choose the parameters that are not given, and write the card."""
    _check_index(request)
    note_unused_fields(table, request, ("id", "target", "feature", "text"))
    ids, id_column = row_ids(table, request)
    column = find_role(table, request, "target")
    target, rows = read_target(table, request, column)
    target_column = column if target is not None and request.labels is None else None
    if column is not None and target_column is None:
        table.note(f"left out {quoted(column)} as a feature: it has the name of a target")
    if target is None and request.task is None:
        table.note("found no target, so the model only searches; to predict, send `labels` or a `target_column`")
    _check_target(request, target, target_column, table, len(rows))

    encoded = fit_encoder(table, request, "none", (id_column, column), progress.part(0, 0.15, "encoding"), narrow=True)
    encoder, points = encoded.encoder, Points(encoded.matrix, encoded.text)
    _check_features(request, encoder)
    if len(rows) < table.rows:
        points, ids = points.take(rows), Vocabulary.of(ids.series().gather(rows))

    approximate = request.index == "approximate" and len(points) >= FEWEST_ROWS
    if request.index == "approximate" and not approximate:
        table.note(f"the index is exact, which is the quicker one below {FEWEST_ROWS:,} rows")
    tuning_end = 0.25 if approximate else 0.98
    choice = _choose(points, target, encoder, request, table, progress.part(0.15, tuning_end))
    calibration = _calibrate(choice, target)
    metrics, plots = assess(choice, target, encoder, open_parameters(request, encoder), calibration)
    if metrics and isinstance(target, ClassTarget) and len(target.labels) > MOST_CLASSES_SHOWN:
        table.note(f"the scores by class list the {MOST_CLASSES_SHOWN} commonest of {len(target.labels):,} classes")
    stored = Points(_narrowed(points.dense), points.text)
    summary, graph = summarize(choice, target, encoder, len(rows), metrics, approximate), None
    target_recall = (request.target_recall or _TARGET_RECALL) if approximate else None
    if target_recall:
        graph_progress = progress.part(tuning_end, 0.98)
        graph, recall = build_graph(
            stored, choice.space, choice.metric, choice.k, target_recall, request.seed, graph_progress
        )
        summary += " " + summarize_recall(recall, target_recall, scored=bool(metrics))
        metrics |= {"recall": recall.share, "recall_k": recall.k, "recall_rows": recall.rows}
    voting = choice.k, choice.metric, choice.weights
    model = KnnModel(encoder, ids, stored, choice.space, *voting, target, target_column, plots, graph, calibration)
    params = {
        "task": "search" if target is None else target.task,
        "k": choice.k,
        "metric": choice.metric,
        "weights": choice.weights,
        "scale": choice.scale,
        "text_weight": choice.space.text_weight if encoder.columns and encoder.text_columns else None,
        "index": "approximate" if approximate else "exact",
        "target_recall": target_recall,
        "seed": request.seed,
    }
    features = [each.name for each in encoder.columns]
    roles = {"id": id_column, "target": target_column, "features": features, "text": encoder.text_columns}
    data = {"rows": len(rows), "columns": {role: name for role, name in roles.items() if name}, "notes": table.notes}
    params = {name: value for name, value in params.items() if value is not None}
    return Fitted(model, params, data, metrics, summary)


def _check_index(request: KnnFit) -> None:
    if request.index == "approximate":
        if request.metric == "l1":
            raise Invalid("`index: approximate` takes the `metric` l2 or cosine, not l1. Use one, or `index: exact`.")
        usearch_index()
    elif request.target_recall is not None:
        raise Invalid("`target_recall` applies only to `index: approximate`. Leave it out.")


def _check_target(request: KnnFit, target: Target | None, column: str | None, table: Table, rows: int) -> None:
    if target is None:
        given = [name for name in ("labels", "target_column", "weights") if getattr(request, name) is not None]
        for name in given + ([f"scale: {request.scale}"] if request.scale in LEARNED_SCALES else []):
            cure = "choose another `task`" if request.task else "send `labels` or a `target_column`"
            raise Invalid(f"`{name}` does not apply to a search, which has no target. Leave it out, or {cure}.")
    if column in [table.find(name) or "" for name in (*(request.feature_columns or ()), *(request.text_columns or ()))]:
        raise Invalid(f"The target {quoted(column)} cannot also be in `feature_columns` or `text_columns`.")
    if request.k is not None and request.k > rows:
        raise Invalid(
            f"`k` is {request.k}, but there are only {counted(rows, 'training row')}. Ask for at most {rows}."
        )


def _check_features(request: KnnFit, encoder: Encoder) -> None:
    if request.index == "approximate" and encoder.text_columns:
        raise Invalid(
            f"`index: approximate` takes no text, but the features include {listed(encoder.text_columns)}. "
            "Send embeddings in its place, or use `index: exact`."
        )
    if request.text_weight is not None and not (encoder.columns and encoder.text_columns):
        raise Invalid("`text_weight` applies only to `text_columns` beside other features. Leave it out.")
    if request.scale not in (None, "none") and not encoder.columns:
        raise Invalid("`scale` does not apply to text, and there are no other features. Leave it out.")
    if request.scale == "mahalanobis" and (encoder.text_columns or len(encoder.owners) > MOST_FEATURES):
        raise Invalid(f"`scale: mahalanobis` takes up to {MOST_FEATURES} features and no text. Use `learned`.")


def _choose(
    points: Points, target: Target | None, encoder: Encoder, request: KnnFit, table: Table, progress: Progress
) -> Choice:
    if target is None:
        return _defaults(encoder, request, table, min(_SEARCH_K, len(points)), None)
    cells = points.dense.size + (0 if points.text is None else points.text.nnz)
    if cells > _MOST_CELLS_TO_REPORT and not open_parameters(request, encoder) and request.scale not in LEARNED_SCALES:
        table.note("not validated, since every parameter is given and the table is large; `evaluate` scores the model")
    elif (examples := _examples(points.widened(), target, encoder, table)).groups.max() + 1 >= _FEWEST_TO_VALIDATE:
        return tune(examples, encoder, request, progress)
    elif request.scale in LEARNED_SCALES:
        raise Invalid(f"`scale: {request.scale}` needs at least {_FEWEST_TO_VALIDATE} distinct rows. Use `standard`.")
    else:
        table.note(
            f"not validated, with fewer than {_FEWEST_TO_VALIDATE} distinct rows; parameters left out are defaults"
        )
    return _defaults(encoder, request, table, _VOTING_K if len(points) >= 3 * _VOTING_K else 1, "distance")


def _calibrate(choice: Choice, target: Target | None) -> Calibration | None:
    if (held := choice.validation) is None or target is None:
        return None
    if isinstance(target, ClassTarget):
        return ClassCalibration.fit(target, held.neighbours, held.k, held.weights, held.actual)
    return IntervalCalibration.fit(target, held.neighbours, held.k, held.predicted, held.actual)


def _defaults(encoder: Encoder, request: KnnFit, table: Table, k: int, weights: str | None) -> Choice:
    """Named columns have units of their own, and are standardized. Coordinates and embeddings are taken as they are."""
    kinds = [column.kind for column in encoder.columns]
    as_they_are = kinds in ([], ["vector"]) or (not table.named and set(kinds) == {"number"})
    by_angle = not kinds or (kinds == ["vector"] and encoder.columns[0].width >= _EMBEDDING_WIDTH)
    scale = request.scale or ("none" if as_they_are else "standard")
    metric = request.metric or ("cosine" if by_angle else "l2")
    space = Space.of(encoder, scale, request.text_weight or 1.0)
    return Choice(scale, space, request.k or k, metric, request.weights or weights)


def _examples(points: Points, target: Target, encoder: Encoder, table: Table) -> LabelledRows:
    """Duplicates are held out together, or each would be predicted by its copy."""
    groups = duplicate_groups(points.dense, points.text)
    distinct = int(groups.max()) + 1
    if points.text is None and _must_repeat(points.dense, groups, distinct, encoder):
        table.note("the features have so few values that new rows will repeat old ones, so rows were held out singly")
        groups = np.arange(len(groups), dtype=np.int32)
    elif _FEWEST_TO_VALIDATE <= distinct < len(groups):
        table.note(f"{counted(len(groups) - distinct, 'row')} with the features of another: held out together with it")
    return LabelledRows(points, target, groups)


def _must_repeat(dense: np.ndarray, groups: np.ndarray, distinct: int, encoder: Encoder) -> bool:
    """Whether there are many rows for every combination of the columns' values."""
    if distinct * _ROWS_PER_COMBINATION > len(groups):
        return False
    one_of_each = np.empty(distinct, np.intp)
    one_of_each[groups] = np.arange(len(groups))
    columns = np.split(dense[one_of_each], np.cumsum([column.width for column in encoder.columns])[:-1], axis=1)
    combinations = math.prod(int(duplicate_groups(cells).max()) + 1 for cells in columns)
    return combinations * _ROWS_PER_COMBINATION <= len(groups)


def _narrowed(dense: np.ndarray) -> np.ndarray:
    """As float32 if that loses nothing, as with counts and most embeddings."""
    if dense.dtype == np.float32:
        return dense
    narrow = np.empty(dense.shape, np.float32)

    def is_lossless(start: int, stop: int) -> bool:
        with np.errstate(over="ignore"):
            narrow[start:stop] = dense[start:stop]
        return np.array_equal(narrow[start:stop], dense[start:stop])

    block = max(1, _BLOCK_CELLS // max(1, dense.shape[1]))
    return narrow if is_lossless(0, block) and all(map_blocks(is_lossless, len(dense), block)) else dense
