from contextlib import nullcontext

from recserve.evaluation.search import search
from recserve.kernels.progress import SILENT, Progress

CANDIDATES = {"x": list(range(10)), "y": list(range(10))}


def hill(params, best, progress):
    return -((params["x"] - 7) ** 2) - (params["y"] - 2) ** 2, best and best.params


def test_it_climbs_to_the_top_without_repeating_a_trial():
    best, trials = search(CANDIDATES, {"x": 4, "y": 4, "given": 1}, hill, SILENT, budget=100)
    assert best.params == {"x": 7, "y": 2, "given": 1}
    assert best.state == {"x": 7, "y": 3, "given": 1}
    assert len({tuple(trial.params.values()) for trial in trials}) == len(trials) < 15


def test_looking_ahead_changes_nothing_and_foresees_what_follows_a_failure():
    guesses = []

    def lookahead(work):
        def run(params, likely, progress):
            guesses.append(likely())
            return work(params, progress)

        return nullcontext(run)

    _, plain = search(CANDIDATES, {"x": 4, "y": 4}, hill, SILENT, budget=100)
    _, trials = search(CANDIDATES, {"x": 4, "y": 4}, hill, Progress(lookahead=lookahead), budget=100, spread=True)
    assert trials == plain
    failed = [at for at in range(1, len(trials) - 1) if trials[at].score <= max(each.score for each in trials[:at])]
    assert len(failed) > 1
    assert [guesses[at][1] for at in failed] == [trials[at + 1].params for at in failed]


def test_it_spends_no_more_than_the_budget():
    best, trials = search(CANDIDATES, {"x": 4, "y": 4}, hill, SILENT, budget=15, cost=lambda params: params["x"])
    assert [trial.params["x"] for trial in trials] == [4, 5, 6]
    assert best.params["x"] == 6
