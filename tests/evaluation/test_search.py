from recserve.evaluation.search import search
from recserve.kernels.progress import SILENT

CANDIDATES = {"x": list(range(10)), "y": list(range(10))}


def hill(params, best, progress):
    return -((params["x"] - 7) ** 2) - (params["y"] - 2) ** 2, best and best.params


def test_it_climbs_to_the_top_without_repeating_a_trial():
    best, trials = search(CANDIDATES, {"x": 4, "y": 4, "given": 1}, hill, SILENT, budget=100)
    assert best.params == {"x": 7, "y": 2, "given": 1}
    assert best.state == {"x": 7, "y": 3, "given": 1}
    assert len({tuple(trial.params.values()) for trial in trials}) == len(trials) < 15


def test_it_spends_no_more_than_the_budget():
    best, trials = search(CANDIDATES, {"x": 4, "y": 4}, hill, SILENT, budget=15, cost=lambda params: params["x"])
    assert [trial.params["x"] for trial in trials] == [4, 5, 6]
    assert best.params["x"] == 6
