"""What the card says of a fit."""

from typing import Any

import numpy as np

from recserve.data.messages import counted
from recserve.families.kmeans.solver.choose_k import read_curve
from recserve.families.kmeans.solver.silhouette import MOST_TESTED_CLUSTERS, SilhouetteTest
from recserve.families.kmeans.solver.solve import Solution


def metrics(solution: Solution, one_cluster_inertia: float, test: SilhouetteTest | None) -> dict[str, Any]:
    inertia = solution.inertia
    found: dict[str, Any] = {
        "inertia": inertia,
        "baseline_inertia": one_cluster_inertia,
        "explained": max(1 - inertia / one_cluster_inertia, 0.0) if one_cluster_inertia else 0.0,
        "iterations": solution.iterations,
        "converged": solution.converged,
    }
    if test:
        found |= {
            "silhouette": test.silhouette,
            "baseline_silhouette": test.baseline,
            "silhouette_rows": test.rows,
            "better_than_baseline": test.is_better,
        }
    found["chosen_on_same_rows"] = solution.curve is not None
    if solution.curve is not None:
        points = zip(solution.curve.k, solution.curve.inertia, solution.curve.silhouette, strict=True)
        found["curve"] = [{"k": k, "inertia": inertia, "silhouette": score} for k, inertia, score in points]
    return found


def summary(solution: Solution, explained: float, test: SilhouetteTest | None, sketched: bool) -> str:
    k, rows = len(solution.sizes), len(solution.labels)
    sentences = [f"Put {counted(rows, 'row')} in {counted(k, 'cluster')}, explaining {explained:.1%} of their spread."]
    if solution.curve is not None and solution.curve.k[-1] == k == 2:
        sentences.append("There are too few rows to try more than 2, so give `k` if you want another number.")
    elif solution.curve is not None and k > 1:
        sentences.append(f"k was chosen among 2 to {solution.curve.k[-1]} on the same rows that are scored here.")
        if not read_curve(solution.curve)[1]:
            sentences.append("No k stood out, so give `k` if another number suits your purpose.")
    if test:
        where = " on a dense sketch of the texts" if sketched else ""
        sentences.append(
            f"The silhouette is {test.silhouette:.2f}{where}, against {test.baseline:.2f} for rows spread "
            "as widely with no clusters at all."
        )
        if not test.is_better:
            sentences.append("That is no better than the baseline: read the clusters as slices, not as natural groups.")
    elif k > MOST_TESTED_CLUSTERS:
        sentences.append(f"The silhouette is not measured for more than {MOST_TESTED_CLUSTERS} clusters.")
    if not solution.converged:
        sentences.append("The fit reached `max_iter` while rows were still changing cluster.")
    if empty := np.count_nonzero(solution.sizes == 0):
        sentences.append(f"{counted(int(empty), 'cluster')} ended with no rows.")
    return " ".join(sentences)
