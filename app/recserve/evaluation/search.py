"""The one parameter search: a walk over ordered candidates, budgeted by work so that it is repeatable."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from recserve.kernels.progress import Progress

Params = dict[str, Any]


@dataclass(frozen=True)
class Trial:
    """One setting of the parameters and its score, of which higher is better."""

    params: Params
    score: float
    state: Any = None
    """Whatever the next trial can start from. Only the best trial keeps it."""


Attempt = Callable[[Params, Trial | None, Progress], tuple[float, Any]]


def search(
    candidates: Mapping[str, Sequence[Any]],
    start: Params,
    attempt: Attempt,
    progress: Progress,
    budget: float,
    cost: Callable[[Params], float] = lambda params: 1.0,
    margin: float = 0.0,
) -> tuple[Trial, list[Trial]]:
    """Climb from `start`, one parameter at a time, while the score rises by more than `margin`.

    Each parameter moves along its `candidates` in one direction for as long as that helps. One that is in `start`
    alone stays as given. `attempt(params, best, progress)` returns a score, higher being better, and a state.
    Trials after the first are made only while their `cost` fits in `budget`. Returns the best trial and all of them.
    """
    trials: list[Trial] = []
    spent = 0.0

    def run(params: Params, best: Trial | None) -> Trial:
        nonlocal spent
        before, spent = spent, spent + cost(params)
        whole = max(budget, spent) or 1.0
        score, state = attempt(params, best, progress.part(before / whole, spent / whole))
        trials.append(Trial(params, score))
        return Trial(params, score, state)

    def walk(best: Trial, name: str, step: int) -> Trial:
        values = candidates[name]
        while 0 <= (at := values.index(best.params[name]) + step) < len(values):
            params = best.params | {name: values[at]}
            if spent + cost(params) > budget or any(trial.params == params for trial in trials):
                break
            trial = run(params, best)
            if not trial.score > best.score + margin:
                break
            best = trial
        return best

    best, settled = run(start, None), None
    while best is not settled:
        settled = best
        for name in candidates:
            moved = walk(best, name, +1)
            best = walk(best, name, -1) if moved is best else moved
    return best, trials
