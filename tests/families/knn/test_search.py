"""The indexes against distances worked out directly."""

import os
import subprocess
import sys

import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.metrics import pairwise_distances
from sklearn.preprocessing import normalize

from recserve.families.knn.exact import dense
from recserve.families.knn.exact.index import build_index
from recserve.families.knn.space import Points, Space
from recserve.kernels.simd import neighbour_tiles

METRICS = {"l1": "cityblock", "l2": "euclidean", "cosine": "cosine"}
SHAPES = {
    "normal": lambda rng, shape: rng.normal(size=shape),
    "heavy tails": lambda rng, shape: rng.standard_cauchy(shape) ** 3,
    "mixed units": lambda rng, shape: rng.normal(size=shape) * np.logspace(-6, 6, shape[1]),
    "mostly zero": lambda rng, shape: rng.normal(size=shape) * (rng.random(shape) < 0.02) + 1,
    "two far clumps": lambda rng, shape: rng.normal(size=shape) + 1e7 * rng.choice([-1, 1], (shape[0], 1)),
    "corners": lambda rng, shape: rng.choice([-1e90, 1e90], shape),
}

needs_bytes = pytest.mark.skipif(not neighbour_tiles.HAS_BYTE_PRODUCTS, reason="the processor lacks AVX-512 VNNI")


def plain(width):
    return Space(np.zeros(width), np.ones(width))


def assert_nearest(found, distances, atol=0.0):
    k = found.rows.shape[1]
    assert all(len(set(row)) == k for row in found.rows)
    np.testing.assert_allclose(found.distances, np.sort(distances)[:, :k], rtol=1e-9, atol=atol)
    np.testing.assert_allclose(found.distances, np.take_along_axis(distances, found.rows, 1), rtol=1e-9, atol=atol)


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(("rows", "width"), [(7, 3), (1500, 2), (5000, 4), (1001, 33), (300, 768)])
def test_neighbours_are_exact(metric, shape, rows, width):
    check_exact(metric, shape, rows, width)


@needs_bytes
@pytest.mark.parametrize("metric", ["l2", "cosine"])
@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(("rows", "width"), [(70, 1), (3001, 33), (900, 768)])
def test_neighbours_are_exact_with_int8_codes(monkeypatch, metric, shape, rows, width):
    monkeypatch.setattr(dense, "_refinement_budget", lambda *_: np.inf)
    assert check_exact(metric, shape, rows, width).quantized_for(np.zeros((1, width)), 1).quantizer.is_int8


@needs_bytes
def test_int8_is_used_only_where_it_prunes_well():
    points = np.random.default_rng(0).standard_normal((30_000, 64), np.float32)
    index, queries = build_index(Points(points), plain(64), "l2"), points[:100].astype(float)
    assert index.quantized_for(queries, 10).quantizer.is_int8
    assert not index.quantized_for(queries + 5, 10).quantizer.is_int8
    points[::2] += 1000
    assert not build_index(Points(points), plain(64), "l2").quantized_for(queries[:1], 10).quantizer.is_int8


def check_exact(metric, shape, rows, width):
    rng = np.random.default_rng(rows)
    points, queries = SHAPES[shape](rng, (rows, width)), SHAPES[shape](rng, (20, width))
    queries[:3] *= 50
    space = Space(rng.normal(size=width), rng.uniform(0.5, 2, width))
    centre = space.centre if metric == "cosine" else 0
    if metric == "cosine":
        distances = cdist(*((each - centre) * space.weights for each in (queries, points)), "cosine")
    else:
        distances = cdist(queries, points, METRICS[metric], w=space.weights ** (1 if metric == "l1" else 2))
    index, atol = build_index(Points(points), space, metric), 1e-13 * (metric == "cosine")
    assert_nearest(index.search(Points(queries), 7), distances, atol)
    assert_nearest(index.search(Points(queries[5:6]), 7), distances[5:6], atol)
    return index


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("k", [1, 200])
def test_each_row_may_be_nearer_than_all_before_it(metric, k):
    points = np.linspace([9.0] * 10 + [0] * 10, [1] * 20, 4000)
    queries = np.array([[0.9] * 10 + [1.1] * 10] * 2)
    found = build_index(Points(points), plain(20), metric).search(Points(queries), k)
    assert_nearest(found, cdist(queries, points, METRICS[metric]), 1e-13)


def test_many_queries_of_a_tree_keep_their_order_and_groups():
    points, groups = np.random.default_rng(0).normal(size=(1500, 2)), np.arange(1500, dtype=np.int32) % 3
    found = build_index(Points(points), plain(2), "l2", groups).search(Points(points), 4, groups)
    assert_nearest(found, np.where(groups == groups[:, None], np.inf, cdist(points, points)))


@pytest.mark.parametrize("metric", ["l1", "l2"])
@pytest.mark.parametrize("width", [2, 12])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_ties_go_to_the_earlier_row(metric, width, dtype):
    points = np.random.default_rng(0).integers(2, size=(9000, width)).astype(float)
    queries = points[:40] + np.arange(40)[:, None] % 2
    found = build_index(Points(points.astype(dtype)), plain(width), metric).search(Points(queries), 25)
    assert (found.rows == np.argsort(cdist(queries, points, METRICS[metric]), kind="stable")[:, :25]).all()


def test_a_row_without_length_is_at_cosine_distance_one():
    index = build_index(Points(np.array([[-1.0, 0], [0, 0], [3, 3]])), plain(2), "cosine")
    found = index.search(Points(np.array([[1.0, 1], [0, 0]])), 3)
    assert found.rows.tolist() == [[2, 1, 0], [0, 1, 2]]
    np.testing.assert_allclose(found.distances, [[0, 1, 1 + 0.5**0.5], [1, 1, 1]])


@pytest.mark.parametrize("with_text", [False, True])
def test_a_search_can_leave_out_each_querys_group(with_text):
    text = sparse.csr_array(np.ones((4, 1), np.float32)) if with_text else None
    points, groups = Points(np.array([[0.0], [0], [5], [0]]), text), np.array([0, 0, 1, 0], np.int32)
    found = build_index(points, plain(1), "l2", groups).search(points, 2, groups)
    assert found.rows.tolist() == [[2, -1], [2, -1], [0, 1], [2, -1]]


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("width", [0, 3])
def test_neighbours_with_text_are_exact(metric, width):
    rng = np.random.default_rng(0)
    text = sparse.csr_array(normalize(sparse.random_array((400, 60), density=0.05, rng=rng)).astype(np.float32))
    assert (np.diff(text.indptr) == 0).any()
    points, space = Points(rng.normal(size=(400, width)), text), Space(np.ones(width), np.full(width, 0.5), 3.0)
    placed = np.hstack([(points.dense - 1) * 0.5, text.toarray().astype(float) * 3])
    found = build_index(points, space, metric).search(points.take(np.arange(50)), 9)
    assert_nearest(found, pairwise_distances(placed[:50], placed, metric), atol=1e-6)


def test_the_tiles_for_other_processors_are_right():
    code = """
import numba, numpy as np
from recserve.kernels.simd import neighbour_tiles as tiles
assert tiles.LANES == 16
rng = np.random.default_rng(0)
rows, queries = (rng.integers(-9000, 9000, (count, 6)).astype(np.int16) for count in (tiles.LANES, tiles.TILE))
panels = np.vstack([np.ones((1, tiles.LANES), np.int32), rows.view(np.int32).T])[None].copy()
for tile, term in ((tiles.products, np.multiply), (tiles.minima, np.minimum)):
    scores, passed = np.empty((tiles.TILE, tiles.LANES), np.int32), np.empty(tiles.TILE, np.int64)
    run = numba.njit(lambda panels, codes, least, scores, passed: tile(panels, 0, codes, least, 0, scores, passed))
    run(panels, queries.view(np.int32), np.zeros(tiles.TILE, np.int32), scores, passed)
    assert (scores == 1 + term(queries[:, None].astype(int), rows).sum(2)).all()
    assert (passed == (scores >= 0) @ 2 ** np.arange(tiles.LANES)).all()
"""
    subprocess.run([sys.executable, "-c", code], env=os.environ | {"NUMBA_CPU_NAME": "generic"}, check=True)
