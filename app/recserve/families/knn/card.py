"""What the card says of a fit."""

from operator import itemgetter

import numpy as np

from recserve.data.features.encoder import Encoder
from recserve.data.messages import counted, listed, quoted
from recserve.evaluation.rows import RowMetrics, auc
from recserve.families.knn.approximate.building import Recall
from recserve.families.knn.calibration import Calibration, ClassCalibration
from recserve.families.knn.plots import ValidationPlots
from recserve.families.knn.targets import ClassTarget, NumericTarget, Target
from recserve.families.knn.tuning.tuner import Choice

_PLOTTED_ROWS, _FEWEST_TO_JUDGE = 1000, 10
_SCALINGS = {
    "none": "unscaled features",
    "standard": "standardized features",
    "range": "features scaled by their range",
    "robust": "features scaled by their interquartile range",
    "learned": "features with learned weights",
    "mahalanobis": "features with learned weights and mixing",
}
_DISTANCES = {"l1": "L1", "l2": "L2", "cosine": "cosine"}


class KnnMetrics(RowMetrics, total=False):
    """The card's metrics. It has only those of the approximate index, or none, if the model was not validated."""

    validation_rows: int
    chosen_on_validation_rows: list[str]
    column_weights: dict[str, float]
    recall: float
    recall_k: int
    recall_rows: int


def assess(
    choice: Choice, target: Target | None, encoder: Encoder, chosen: list[str], calibration: Calibration | None
) -> tuple[KnnMetrics, ValidationPlots]:
    """The card's metrics, and what the plot needs. `chosen` names the parameters that validation picked."""
    found = choice.validation
    if found is None or target is None:
        return {}, ValidationPlots()
    report = target.report(found.predicted, found.actual, found.groups)
    metrics: KnnMetrics = {**report, "validation_rows": len(found.actual), "chosen_on_validation_rows": chosen}
    if isinstance(target, ClassTarget) and isinstance(calibration, ClassCalibration) and len(target.labels) == 2:
        probabilities = calibration.probabilities(target, found.neighbours, found.k, found.weights)
        if (area := auc(probabilities[:, 1], found.actual == 1)) is not None:
            metrics["auc"] = area
    weights = {}
    if choice.column_weights is not None:
        heaviest = np.argsort(-choice.column_weights, kind="stable")
        weights = {encoder.columns[at].name: float(choice.column_weights[at]) for at in heaviest}
        metrics["column_weights"] = weights
    pairs = None
    if isinstance(target, NumericTarget):
        pairs = np.column_stack([found.actual, found.predicted])[:: -(-len(found.actual) // _PLOTTED_ROWS)].copy()
    return metrics, ValidationPlots(found.ks, found.curves, metrics.get("confusion", {}), pairs, weights)


def summarize(
    choice: Choice, target: Target | None, encoder: Encoder, rows: int, metrics: KnnMetrics, approximate: bool
) -> str:
    features = [_SCALINGS[choice.scale]] if encoder.columns else []
    features += ["TF-IDF vectors of the text"] if encoder.text_columns else []
    nearest = f"the {'nearest' if choice.k == 1 else f'{choice.k} nearest'} of {counted(rows, 'row')}"
    by = f"by {_DISTANCES[choice.metric]} distance on {' and '.join(features)}"
    if target is None:
        return f"Finds {nearest}, {'approximately' if approximate else 'exactly'}, {by}."
    action = "Predicts the mean of" if isinstance(target, NumericTarget) else "Classifies by a vote of"
    if choice.k == 1:
        action = "Copies the target of"
    elif choice.weights != "uniform":
        by += ", nearer ones counting more"
    sentences = [f"{action} {nearest}, {by}."]
    if heaviest := list(metrics.get("column_weights", ()))[:3]:
        sentences.append(f"The columns that count most are {listed(heaviest)}.")
    return " ".join(sentences + (_verdict(metrics) if metrics else ["It was not validated; the notes say why."]))


def summarize_recall(recall: Recall, target: float, scored: bool) -> str:
    nearest = "nearest rows" if recall.k == 1 else f"{recall.k} nearest"
    sentences = [f"For {recall.rows:,} held-out rows, the approximate index found {recall.share:.1%} of the {nearest}."]
    if recall.share < target:
        sentences.append(f"That is short of the target, {target:.1%}; `index: exact` finds them all.")
    if scored:
        sentences.append("The other scores are those of an exact search; `evaluate` scores the approximate one.")
    return " ".join(sentences)


def _verdict(metrics: KnnMetrics) -> list[str]:
    if "accuracy" in metrics:
        score = (
            f"accuracy is {metrics['accuracy']:.1%}, against {metrics['baseline_accuracy']:.1%} for the commonest class"
        )
    else:
        score = f"RMSE is {metrics['rmse']:.4g}, against {metrics['baseline_rmse']:.4g} for the mean"
    sentences = [f"On {metrics['validation_rows']:,} held-out rows its {score}."]
    if "auc" in metrics:
        sentences.append(f"Its AUC is {metrics['auc']:.3f}, where guessing gets 0.5.")
    # High accuracy can hide a rare class that is hardly ever predicted.
    judged = [each for each in metrics.get("per_class", ()) if each["support"] >= _FEWEST_TO_JUDGE]
    worst = min(judged, key=itemgetter("recall"), default=None)
    if worst and worst["recall"] < metrics["accuracy"] / 2:
        label = quoted(worst["label"])
        sentences.append(f"It finds only {worst['recall']:.0%} of the {worst['support']:,} rows of class {label}.")
    if chosen := metrics["chosen_on_validation_rows"]:
        sentences.append(
            f"The same rows chose {', '.join(f'`{name}`' for name in chosen)}, so that may flatter it a little."
        )
    if not metrics["better_than_baseline"]:
        sentences.append("Allowing for chance, the model is no better than that baseline.")
    return sentences
