"""What a model keeps of its validation, and the panels that show it."""

from dataclasses import dataclass, field

import numpy as np

from recserve.data.cells.values import spell
from recserve.families.knn.space import Neighbours
from recserve.families.knn.targets import Target
from recserve.families.panels import Bars, Grid, Lines, Panel, Scatter

_MOST_BARS = 20


@dataclass(frozen=True, eq=False)
class ValidationPlots:
    """What a model keeps for its plot. A field is empty where it does not apply, as all are without validation."""

    ks: list[int] = field(default_factory=list)
    curves: dict[str, list[float]] = field(default_factory=dict)
    """For each metric, the score at each of `ks`."""
    confusion: dict[str, list] = field(default_factory=dict)
    actual_and_predicted: np.ndarray | None = None
    column_weights: dict[str, float] = field(default_factory=dict)
    """The heaviest first."""

    def panels(self, target: Target | None) -> list[Panel]:
        panels: list[Panel] = []
        if self.curves and target is not None:
            measure = "Accuracy" if target.measure == "accuracy" else "RMSE"
            if len(self.ks) > 1:
                series = {metric: (self.ks, scores) for metric, scores in self.curves.items()}
                panels.append(Lines(f"{measure} on held-out rows", "k", measure, dict(series)))
            else:
                scores = [scores[0] for scores in self.curves.values()]
                panels.append(Bars(f"{measure} on held-out rows, k = {self.ks[0]}", measure, list(self.curves), scores))
        if self.confusion:
            labels = [spell(label) or "" for label in self.confusion["labels"]]
            panels.append(Grid("Confusion matrix", "Predicted", "Actual", labels, np.array(self.confusion["counts"])))
        if self.actual_and_predicted is not None:
            panels.append(Scatter("Held-out rows", "Actual", "Predicted", self.actual_and_predicted))
        if self.column_weights:
            names = list(self.column_weights)[:_MOST_BARS]
            panels.append(Bars("Learned weights", "Weight", names, [self.column_weights[name] for name in names]))
        return panels


def distance_panel(found: Neighbours, metric: str) -> Lines:
    """For the neighbours of some training rows, of which the first is the row itself."""
    ranks = np.arange(found.distances.shape[1])
    low, middle, high = np.quantile(found.distances, (0.1, 0.5, 0.9), axis=0)
    series = {"median row": (ranks, middle), "crowded (10%)": (ranks, low), "isolated (90%)": (ranks, high)}
    return Lines("Distance to a row's neighbours", "Neighbour", f"Distance ({metric})", dict(series))
