import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans
from sklearn.metrics import silhouette_score

from recserve.errors import Invalid, TooLarge
from recserve.evaluation.clusters import Silhouette
from recserve.families.kmeans.solver.pca import principal_axes
from recserve.families.kmeans.solver.points import Centroids, Points
from recserve.families.kmeans.solver.seeding import coreset
from recserve.families.kmeans.solver.silhouette import silhouette_test
from recserve.families.kmeans.solver.solve import solve
from recserve.kernels.pool import use_threads
from recserve.kernels.progress import SILENT, Progress


def around(centres, sizes, seed=0):
    rows = np.repeat(np.asarray(centres, float), sizes, axis=0)
    return rows + np.random.default_rng(seed).standard_normal(rows.shape)


def grid(side, step):
    return step * np.array([(x, y) for x in range(side) for y in range(side)], float)


def found(centroids, centres):
    """How many true centres are the nearest one of some centroid."""
    return len(set(cdist(centroids, centres).argmin(axis=1)))


def plain_lloyd(points, centroids, passes):
    labels = cdist(points, centroids).argmin(axis=1)
    for _ in range(passes):
        centroids = np.array([points[labels == j].mean(0) if j in labels else c for j, c in enumerate(centroids)])
        labels = cdist(points, centroids).argmin(axis=1)
    return centroids, labels


@settings(derandomize=True, deadline=None, max_examples=60)
@given(
    seed=st.integers(0, 1000),
    width=st.sampled_from([1, 2, 7, 19, 40]),
    k=st.integers(1, 12),
    passes=st.sampled_from([1, 3, 40]),
    unit=st.sampled_from([1e-25, 1, 1e19, 1e60]),
)
def test_bounds_change_nothing_from_plain_lloyd(seed, width, k, passes, unit):
    random = np.random.default_rng(seed)
    points, start = unit * random.standard_normal((300, width)), unit * 2 * random.standard_normal((k, width))
    solution = solve(points, k, init=start, max_iter=passes)
    centroids, labels = plain_lloyd(points, start, passes)
    assert solution.labels.tolist() == labels.tolist()
    np.testing.assert_allclose(solution.centroids / unit, centroids / unit, atol=1e-9)


@pytest.mark.parametrize("init", ["breathing", "k-means++", "random"])
def test_float32_rows_give_what_the_same_numbers_give_in_float64(init):
    points = (1000 + around(np.eye(11)[:4] * 3, 5000)).astype(np.float32)
    narrow, wide = (solve(points.astype(kind), 5, init=init) for kind in (np.float32, np.float64))
    assert narrow.labels.tolist() == wide.labels.tolist() == cdist(points, wide.centroids).argmin(axis=1).tolist()
    np.testing.assert_allclose(narrow.centroids, wide.centroids, rtol=1e-12)
    assert narrow.initial_centroids.tolist() == wide.initial_centroids.tolist()


def test_agrees_with_scikit_learn_over_many_blocks():
    points = around(grid(3, 3), 2500)
    start = points[::2000].copy()
    ours, theirs = solve(points, len(start), init=start), KMeans(len(start), init=start, tol=0).fit(points)
    assert ours.converged
    assert ours.labels.tolist() == theirs.labels_.tolist()
    assert ours.inertia == pytest.approx(theirs.inertia_)


def test_nearest_is_exact_where_float32_cannot_tell():
    random = np.random.default_rng(0)
    centroids = np.vstack([1e6 + random.random((5, 3)) / 1000, -1e6 + random.random((6, 3))])
    points = 1e6 + random.random((500, 3)) / 1000
    labels, distances = Centroids(centroids).nearest(points)
    assert labels.tolist() == cdist(points, centroids).argmin(axis=1).tolist()
    np.testing.assert_allclose(distances, cdist(points, centroids).min(axis=1))


def test_a_tie_goes_to_the_lower_cluster():
    assert Centroids(np.array([[9.0], [2], [0], [2]])).nearest(np.array([[1.0], [2]]))[0].tolist() == [1, 1]


def test_a_huge_value_that_passes_through_a_cluster_leaves_its_mean_intact():
    points = np.array([[0.1], [0.2], [0.6], [5.1], [5.2], [1e30], [1.1e30]])
    start = np.array([[0.0], [2.05e30], [2.35e30]])
    np.testing.assert_allclose(solve(points, 3, init=start).centroids, plain_lloyd(points, start, 10)[0])


@pytest.mark.parametrize("seed", range(8))
def test_finds_every_cluster_of_a_grid(seed):
    centres = grid(8, 5)
    assert found(solve(around(centres, 60), 64, seed).centroids, centres) == 64


@pytest.mark.parametrize("seed", range(4))
def test_finds_a_tiny_distant_cluster_among_many_rows(seed):
    centres = [[0, 0], [8, 0], [0, 8], [400, 400]]
    assert found(solve(around(centres, [40_000, 40_000, 40_000, 2]), 4, seed).centroids, centres) == 4


def test_rare_rows_among_repeats_each_get_a_centroid():
    points = np.zeros((60_000, 1))
    points[-4:, 0] = [1e-6, 2e-6, 1, 1e6]
    assert sorted(solve(points, 5).sizes) == [1, 1, 1, 1, 59_996]


def test_the_sample_has_the_inertia_of_all_rows():
    points, random = around(grid(3, 6), 9000) ** 3, np.random.default_rng(0)
    sample, centroids = coreset(Points.of(points), 9, random, SILENT), Centroids(points[::9000])
    assert len(sample) < len(points) / 5
    estimate = centroids.nearest(sample.values)[1] ** 2 @ sample.weights
    assert estimate == pytest.approx((centroids.nearest(points)[1] ** 2).sum(), rel=0.05)


@pytest.mark.parametrize(
    ("centres", "sizes"),
    [
        (grid(4, 7), 40),
        ([[0, 0], [9, 0], [4, 8], [90, 0], [90, 30], [120, 15]], [300, 300, 300, 20, 20, 20]),
        (np.random.default_rng(1).normal(0, 2, (7, 50)), 50),
    ],
    ids=["grid", "unbalanced", "wide"],
)
def test_chooses_the_true_k(centres, sizes):
    points = around(centres, sizes)
    chosen = solve(points, None)
    assert len(chosen.centroids) == len(centres)
    assert chosen.centroids.tolist() == solve(points, len(centres)).centroids.tolist()
    assert chosen.curve.inertia[0] == pytest.approx(points.var(axis=0).sum() * len(points))


def test_rows_without_clusters_get_two_and_are_no_better_than_the_baseline():
    points = around([[0] * 6], 600)
    solution = solve(points, None)
    assert len(solution.centroids) == 2
    assert not silhouette_test(Points.of(points), solution.labels, 2, seed=0).is_better


@pytest.mark.parametrize("init", ["random", "k-means++"])
def test_a_named_start_is_plain_lloyd_from_distinct_rows(init):
    points = np.repeat(around(grid(2, 4), 5), 10, axis=0)
    solution = solve(points, 12, init=init)
    assert len({tuple(row) for row in solution.initial_centroids} & {tuple(row) for row in points}) == 12
    np.testing.assert_allclose(solution.centroids, plain_lloyd(points, solution.initial_centroids, 50)[0])


def test_tolerance_stops_early_and_near_the_end():
    points = around([[0] * 4], 5000)
    loose, exact = (solve(points, 10, init="random", tolerance=tolerance) for tolerance in (1e-3, 0))
    assert loose.iterations < exact.iterations
    assert exact.inertia < loose.inertia < 1.03 * exact.inertia


def test_threads_change_no_bit():
    points, solutions = around(grid(4, 3), 5000), []
    try:
        for threads in (1, 3):
            use_threads(threads)
            solutions.append(solve(points, 20))
    finally:
        use_threads()
    assert solutions[0].centroids.tobytes() == solutions[1].centroids.tobytes()
    assert solutions[0].labels.tobytes() == solutions[1].labels.tobytes()


def test_zeros_of_either_sign_are_one_row():
    with pytest.raises(Invalid, match="only 1 distinct row"):
        solve(np.array([[0.0], [-0.0]]), 2)


def test_progress_only_rises_and_memory_is_checked():
    reported = []
    use_threads(1)
    try:
        solve(around(grid(2, 5), 50), None, progress=Progress(lambda fraction, stage: reported.append(fraction)))
    finally:
        use_threads()
    assert np.diff(reported).min() > -1e-9
    with pytest.raises(TooLarge):
        solve(np.eye(100), 50, progress=Progress(memory=1000))


def test_silhouette_agrees_with_scikit_learn():
    points, labels = around(grid(2, 3), 30), np.append(np.repeat([0, 2, 5, 7], 30)[:-1], 9)
    assert Silhouette(points + 1e9)(labels) == pytest.approx(silhouette_score(points, labels), abs=1e-6)


def test_principal_axes_agree_with_a_full_decomposition():
    matrix = np.random.default_rng(0).standard_normal((200, 40)) * 0.7 ** np.arange(40)
    axes = principal_axes(matrix, 3, np.random.default_rng(0))
    np.testing.assert_allclose(np.abs(np.linalg.svd(matrix)[2][:3] @ axes), np.eye(3), atol=1e-6)
