import numpy as np
from scipy.stats import ttest_rel

from recserve.evaluation.significance import has_clearly_lower_loss, is_clearly_better


def test_a_gain_must_stand_out_from_its_noise():
    noise, baseline = np.tile([-0.3, 0.3], 50), np.full(100, 0.5)
    assert is_clearly_better(baseline + noise + 0.1, baseline)
    assert not is_clearly_better(baseline + noise + 0.01, baseline)
    assert not is_clearly_better(baseline, baseline)


def test_copies_are_no_further_evidence():
    loss, baseline_loss = np.tile([0, 0, 0, 1], 50), np.tile([1, 1, 0, 0], 50)
    assert has_clearly_lower_loss(loss, baseline_loss, np.arange(200))
    assert not has_clearly_lower_loss(loss, baseline_loss, np.arange(200) % 4)


def test_the_threshold_is_scipys_paired_t_statistic():
    scores, baseline = np.random.default_rng(0).normal([[1], [0]], size=(2, 8))
    t = ttest_rel(scores, baseline).statistic
    assert is_clearly_better(scores, baseline, standard_errors=t - 1e-6)
    assert not is_clearly_better(scores, baseline, standard_errors=t + 1e-6)
    assert not is_clearly_better(np.ones(1), np.zeros(1))
