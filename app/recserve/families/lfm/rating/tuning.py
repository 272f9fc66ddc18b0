"""Fit by `sgd` or `als`, choosing the parameters that were left out on held-out ratings."""

from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np

from recserve.errors import Invalid
from recserve.evaluation.rows import rmse
from recserve.evaluation.search import Params, Trial, search
from recserve.families.lfm.rating.descent import Als, Descent, Sgd
from recserve.families.lfm.rating.inputs import Options, Ratings, Scale
from recserve.families.lfm.rating.kernels import predict_pairs
from recserve.families.lfm.rating.validation import SolverResult, baseline_predictions, learning_curve, split, validate
from recserve.kernels.progress import Progress

FACTORS = (2, 4, 8, 16, 32, 64, 128)
LARGEST_VALUE = 1e12
"""A factor past this has diverged, even if it is still finite."""
LEAST_GAIN = 1e-4
"""The share by which RMSE must fall to count as better."""


@dataclass(frozen=True)
class SearchSpace:
    """A solver's defaults, and the values that a search may try in their place."""

    solver: type[Sgd] | type[Als]
    scale: Scale
    defaults: Params
    candidates: dict[str, tuple[float, ...]]


@dataclass
class Run:
    """One fit with fixed parameters, and its learning curves."""

    solver: Descent
    training: dict[int, float] = field(default_factory=dict)
    validation: dict[int, float] = field(default_factory=dict)
    """The RMSE after each iteration."""
    iterations: int = 0
    predicted: np.ndarray = field(default_factory=lambda: np.empty(0))
    """The iteration to stop at, and its predictions of the held-out ratings."""


def _search_space(ratings: Ratings, options: Options) -> SearchSpace:
    biases = options.biases is not False
    scale = Scale.of(ratings.rating, centred=biases)
    defaults: Params = {"solver": options.solver, "factors": 16, "biases": biases, "tolerance": 1e-4}
    penalties: tuple[float, ...]
    if options.solver == "als":
        penalties = (0.1, 0.2, 0.5, 1.0, 2.0, 3.0, 5.0, 8.0, 12.0, 18.0, 27.0, 40.0, 60.0, 100.0)
        defaults |= {"max_iter": 50, "regularization": 12.0 if biases and len(ratings) > 5000 else 1.0}
        return SearchSpace(Als, scale, defaults, {"regularization": penalties, "factors": FACTORS})
    penalties = (0.005, 0.01, 0.02, 0.04, 0.07, 0.1, 0.15, 0.25, 0.4)
    if biases:
        defaults |= {"max_iter": 200, "learning_rate": 0.005, "regularization": 0.1}
        return SearchSpace(Sgd, scale, defaults, {"regularization": penalties, "factors": FACTORS})
    # The textbook algorithm works in the ratings' own units, so its defaults follow their size.
    penalties = tuple(float(f"{penalty * scale.unit / 3:.2g}") for penalty in penalties)
    rate = float(f"{0.01 / max(scale.unit, 1):.2g}")
    defaults |= {"max_iter": 500, "learning_rate": rate, "regularization": penalties[4]}
    return SearchSpace(Sgd, Scale(0.0, 1.0, None, None), defaults, {"regularization": penalties, "factors": FACTORS})


def _run(
    space: SearchSpace, ratings: Ratings, held_out: Ratings | None, params: Params, options: Options, progress: Progress
) -> Run:
    """Iterate to `max_iter` or `tolerance`, or, if `max_iter` was left out, until `held_out` stops improving."""
    size = 32 * len(ratings) + 24 * (ratings.users + ratings.items) * (1 + params["factors"])
    progress.need(size, "the factors")
    scale, iterations = space.scale, params["max_iter"]
    solver = space.solver(ratings, params, scale, np.random.default_rng(options.seed))
    run, best = Run(solver), np.inf
    for done in range(1, iterations + 1):
        solver.step(progress.part((done - 1) / iterations, done / iterations))
        if not solver.squares < LARGEST_VALUE**3:
            break
        run.training[done] = scale.unit * float(np.sqrt(solver.squares / len(ratings)))
        if held_out:
            solver.fill_unrated()
            predicted = scale.clip(
                scale.restore(predict_pairs(solver.users, solver.items, held_out.user, held_out.item))
            )
            run.validation[done] = error = rmse(predicted, held_out.rating)
            if options.max_iter or error < best * (1 - LEAST_GAIN):
                best, run.iterations, run.predicted = error, done, predicted
            if done - run.iterations >= solver.patience:
                break
        if solver.converged():
            break
    if done in run.training and all(np.abs(vectors).max() < LARGEST_VALUE for vectors in (solver.users, solver.items)):
        return run
    if options.learning_rate is None and params.get("learning_rate", 0) > 1e-30:
        return _run(
            space, ratings, held_out, params | {"learning_rate": params["learning_rate"] / 10}, options, progress
        )
    raise Invalid(_divergence(params))


def _divergence(params: Params) -> str:
    if "learning_rate" not in params:
        return f"The fit diverged with `regularization` {params['regularization']:g}. Raise it, or leave it out."
    return (
        f"The fit diverged with `learning_rate` {params['learning_rate']:g} and `regularization` "
        f"{params['regularization']:g}. Lower `learning_rate`, or leave it out."
    )


def _choose(
    space: SearchSpace, train: Ratings, held_out: Ratings, start: Params, options: Options, progress: Progress
) -> tuple[Params, dict[str, Any], dict[int, float]]:
    """The best parameters, their validation metrics, and their validation curve."""

    def attempt(params: Params, best: Trial | None, progress: Progress) -> tuple[float, tuple[Any, ...]]:
        run = _run(space, train, held_out, params, options, progress)
        used = run.solver.params | {"max_iter": options.max_iter or run.iterations}
        return -run.validation[run.iterations], (used, run.predicted, run.validation)

    def cost(params: Params) -> float:
        return (16 + params["factors"]) / (16 + start["factors"])

    candidates = {name: values for name, values in space.candidates.items() if getattr(options, name) is None}
    budget = 16 if len(train) < 200_000 else 6
    margin = LEAST_GAIN * float(held_out.rating.std())
    best, _ = search(candidates, start, attempt, progress, budget, cost, margin)
    params, predicted, curve = best.state
    tuned = bool(candidates) or options.max_iter is None
    return params, validate(predicted, baseline_predictions(train, held_out), held_out, tuned), curve


def is_fully_given(options: Options) -> bool:
    return None not in (options.factors, options.regularization, options.max_iter)


def solve(ratings: Ratings, options: Options, progress: Progress) -> SolverResult:
    space = _search_space(ratings, options)
    params = space.defaults | {name: value for name, value in asdict(options).items() if value is not None}
    metrics: dict[str, Any] = {}
    validation: dict[int, float] = {}
    with np.errstate(over="ignore", invalid="ignore"):
        if not is_fully_given(options):
            train, held_out = split(ratings, options.seed)
            if held_out:
                part = progress.part(0, 0.85, "choosing parameters")
                params, metrics, validation = _choose(space, train, held_out, params, options, part)
        run = _run(space, ratings, None, params, options, progress.part(0.85 if metrics else 0, 1, "fitting"))
    metrics |= {"cost": run.solver.cost(), "iterations": len(run.training)}
    curve = learning_curve({"training": run.training, "validation": validation})
    return SolverResult(replace(run.solver.model(), curve=curve), run.solver.params, metrics)
