"""The loops over rows. `points` is float32 or float64 (rows, d), and `centroids` float64 (k, d)."""

import numpy as np

from recserve.kernels.jit import exact_kernel, inline_kernel, kernel
from recserve.kernels.simd.centroid_tiles import LANES, SIDE, rank_panel, transpose_square
from recserve.kernels.topk import clear, offer, sort_heap

_FEW_ROWS, _FEW_CENTROIDS = 2, 128
_FLOAT32_ROUNDING = 2.0**-23
_FLOAT32_SMALLEST, _FLOAT32_FARTHEST = 1e-30, 3e18
# Keeps a bound on the safe side of float64 rounding.
_SAFETY = 1 - 1e-9


@inline_kernel
def _squared(points: np.ndarray, row: int, centroids: np.ndarray, cluster: int) -> float:
    total = 0.0
    for column in range(points.shape[1]):
        gap = points[row, column] - centroids[cluster, column]
        total += gap * gap
    return total


@kernel
def _nearest_exactly(points: np.ndarray, row: int, centroids: np.ndarray) -> tuple[int, float, float]:
    label, best, second = 0, np.inf, np.inf
    for cluster in range(len(centroids)):
        squared = _squared(points, row, centroids, cluster)
        if squared < best:
            label, best, second = cluster, squared, best
        elif squared < second:
            second = squared
    return label, best, second


@inline_kernel
def _fill(panel: np.ndarray, points: np.ndarray, rows: np.ndarray, origin: np.ndarray) -> None:
    """Write each of `rows`, less `origin`, down a lane of the panel."""
    width = len(panel)
    turned = width - width % SIDE if len(rows) == LANES else 0
    for lane in range(0, LANES, SIDE):
        for column in range(0, turned, SIDE):
            transpose_square(points, rows, origin, panel, lane, column)
    for column in range(np.uintp(turned), np.uintp(width)):
        for lane in range(len(rows)):
            panel[column, lane] = points[np.uintp(rows[lane]), column] - origin[column]


@exact_kernel
def scan(
    points: np.ndarray,
    rows: np.ndarray,
    centroids: np.ndarray,
    origin: np.ndarray,
    packed: np.ndarray,
    labels: np.ndarray,
    upper: np.ndarray,
    lower: np.ndarray,
) -> None:
    """For `rows`, write the nearest centroid, an upper bound on the distance to it and a lower bound on any other.

    `packed` holds the centroids less `origin`, as `rank_panel` takes them. It ranks them in float32, and a row whose
    best two are within the rounding error of that is measured in float64, so labels are exact.
    """
    width = points.shape[1]
    panel, scores = np.zeros((width, LANES), np.float32), np.zeros((3, LANES), np.float32)
    found, nears, fars = np.zeros(LANES, np.int32), np.zeros(LANES), np.zeros(LANES)
    rounding = (width + 8) * _FLOAT32_ROUNDING
    for start in range(0, len(rows), LANES):
        count = min(LANES, len(rows) - start)
        # A query of a row or two would leave most lanes idle.
        if len(rows) > _FEW_ROWS:
            _fill(panel, points, rows[start : start + count], origin)
            rank_panel(panel, packed, scores, found, points, rows[start + count : start + count + LANES])
            for at in range(len(found)):
                length = np.float64(scores[0, at])
                near, far = length + scores[1, at], length + scores[2, at]
                # The error grows with |x|² + |c|², and |c|² is at most 2|x|² + 2|x - c|².
                nears[at] = np.sqrt(near + rounding * (3 * length + 2 * abs(near)) + _FLOAT32_SMALLEST)
                fars[at] = np.sqrt(far - rounding * (3 * length + 2 * far) - _FLOAT32_SMALLEST)
        for at in range(count):
            row = np.uintp(rows[start + at])
            if nears[at] < fars[at] < _FLOAT32_FARTHEST:
                labels[row], upper[row], lower[row] = found[at], nears[at], fars[at]
            else:
                labels[row], near, far = _nearest_exactly(points, rows[start + at], centroids)
                upper[row], lower[row] = np.sqrt(near), np.sqrt(far) * _SAFETY


@kernel
def update_bounds(
    points: np.ndarray,
    centroids: np.ndarray,
    shifts: np.ndarray,
    rival_shifts: np.ndarray,
    gaps: np.ndarray,
    labels: np.ndarray,
    upper: np.ndarray,
    lower: np.ndarray,
) -> np.ndarray:
    """Widen the bounds by how far the centroids moved, and return the rows that may now change cluster.

    `labels`, `upper` and `lower` are (rows,).

    The others are (k,): `shifts` is a centroid's move, `rival_shifts` the largest move of another, and `gaps` a lower
    bound on the distance to the nearest other. A row within half that gap stays (Hamerly 2010).
    """
    rows, count = np.empty(len(points), np.int64), 0
    for row in range(len(points)):
        label = np.uint32(labels[row])
        near, far = upper[row] + shifts[label], lower[row] - rival_shifts[label]
        upper[row], lower[row] = near, far
        rows[np.uintp(count)] = row
        count += near >= max(far, 0.5 * gaps[label])
    # The distance to a row's own centroid often rules a move out, but with few centroids a scan costs little more.
    if len(centroids) <= _FEW_CENTROIDS:
        return rows[:count]
    for at in range(count):
        row = rows[at]
        upper[row] = np.sqrt(_squared(points, row, centroids, labels[row]))
    kept = 0
    for at in range(count):
        row = rows[at]
        rows[kept] = row
        kept += upper[row] >= max(lower[row], 0.5 * gaps[labels[row]])
    return rows[:kept]


@kernel
def transfer(
    points: np.ndarray,
    weights: np.ndarray,
    origin: np.ndarray,
    labels: np.ndarray,
    counted: np.ndarray,
    sums: np.ndarray,
    sizes: np.ndarray,
) -> int:
    """Move each row from the cluster that it is `counted` in (-1 for none) to the one it is labelled with.

    Adds the change in Σ w(x - origin) to `sums` (k, d) and in Σ w to `sizes` (k,), and returns how many moved.
    """
    moved = 0
    for row in range(len(points)):
        old, new = counted[row], labels[row]
        if old == new:
            continue
        weight = weights[row]
        sizes[new] += weight
        for column in range(points.shape[1]):
            sums[new, column] += weight * (points[row, column] - origin[column])
        if old >= 0:
            sizes[old] -= weight
            for column in range(points.shape[1]):
                sums[old, column] -= weight * (points[row, column] - origin[column])
        counted[row] = new
        moved += 1
    return moved


@kernel
def errors_to(points: np.ndarray, centroids: np.ndarray, labels: np.ndarray, errors: np.ndarray) -> None:
    """Each row's squared distance to the centroid that it is labelled with."""
    for row in range(len(points)):
        errors[row] = _squared(points, row, centroids, labels[row])


@kernel
def choose_half(points: np.ndarray, halves: np.ndarray, labels: np.ndarray, sides: np.ndarray) -> None:
    """Label each row of cluster j with the nearer of `halves[2j]` and `halves[2j + 1]`."""
    for row in range(len(points)):
        first = 2 * labels[row]
        sides[row] = first + (_squared(points, row, halves, first + 1) < _squared(points, row, halves, first))


@kernel
def add_errors(points: np.ndarray, centroids: np.ndarray, errors: np.ndarray) -> None:
    """Add the squared distance from each row to each centroid to `errors` (rows, k)."""
    for row in range(len(points)):
        for cluster in range(len(centroids)):
            errors[row, cluster] += _squared(points, row, centroids, cluster)


@exact_kernel
def nearest_members(labels: np.ndarray, errors: np.ndarray, rows: np.ndarray) -> None:
    """Fill each cluster's line of `rows` (k, n) with its members of least error, as far as it has members."""
    scores = np.empty(rows.shape)
    for cluster in range(len(rows)):
        clear(scores[cluster], rows[cluster])
    for row in range(len(labels)):
        if -errors[row] > scores[labels[row], 0]:
            offer(scores[labels[row]], rows[labels[row]], -errors[row], row)
    for cluster in range(len(rows)):
        sort_heap(scores[cluster], rows[cluster])
