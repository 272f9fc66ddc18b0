"""How near the machine's limit the kernels of kNN and k-means run on one thread, and the instructions they use."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numba
import numpy as np

from benchmarks.harness import best_of
from benchmarks.inputs.points import blobs
from recserve.families.kmeans.solver import kernels
from recserve.families.kmeans.solver.points import Centroids
from recserve.families.knn.exact import scan
from recserve.families.knn.exact.dense import DenseIndex
from recserve.families.knn.space import Points, Space
from recserve.kernels.pool import use_threads

K, REPEATS = 10, 5
PRODUCT = "float32 product of the same shape"
ARITHMETIC = re.compile(r"^\s+(vpdp\w+|vpmadd\w+|vpsadbw|vpmin\w+|vpaddd|vfmadd\w+ps)\s.*%([xyz]mm)\d+$", re.MULTILINE)
SPILL = re.compile(r"\(%rsp\).*%[yz]mm|%[yz]mm.*\(%rsp\)")


@dataclass(frozen=True)
class Measure:
    work: str
    run: Callable[[], object]
    limit: str
    run_limit: Callable[[], object]


def product(left: np.ndarray, right: np.ndarray) -> Callable[[], None]:
    """All of left @ right.T, in blocks whose result stays in the cache and is thrown away."""
    out = np.empty((min(len(left), 512), len(right)), np.float32)

    def run() -> None:
        for start in range(0, len(left), len(out)):
            block = left[start : start + len(out)]
            np.matmul(block, right.T, out=out[: len(block)])

    return run


def searching(points: np.ndarray, metric: str) -> Callable[[np.ndarray], Callable[[], object]]:
    index = DenseIndex(points, Space(np.zeros(points.shape[1]), np.ones(points.shape[1])), metric)

    def search_for(queries: np.ndarray) -> Callable[[], object]:
        asked = Points(queries).widened()
        return lambda: index.search(asked, K)

    return search_for


def measures(rows: int) -> Iterator[Measure]:
    for count, width, metrics in ((rows // 10, 64, ("l2", "l1")), (max(rows // 40, 1000), 768, ("cosine",))):
        points, queries = np.split(blobs(count + 1000, width, 50, 1), [count])
        for metric in metrics:
            shape, search = f"{metric} scan, {count:,} × {width}", searching(points, metric)
            yield Measure(f"{shape}, 1,000 queries", search(queries), PRODUCT, product(points, queries))
        yield Measure(f"{shape}, one query", search(queries[:1]), "reading the rows as float32", points.max)

    points, queries = np.split(blobs(rows + 10_000, 4, 50, 1), [rows])
    search, repeated = searching(points, "l2"), np.repeat(queries[:100], 100, axis=0)
    yield Measure(f"l2 tree, {rows:,} × 4, 10,000 queries", search(queries), "walks in the cache", search(repeated))

    for width, k in ((4, 100), (32, 64), (256, 64)):
        points = blobs(max(rows * 8 // (width + 32), k), width, k, 1)
        run = lambda points=points, centroids=Centroids(points[:k]): centroids.bounds(points)  # noqa: E731, B008
        yield Measure(
            f"Lloyd assignment, {len(points):,} × {width}, k = {k}", run, PRODUCT, product(points, points[:k])
        )


def inner_loops(kernel: Any, signature: Any) -> Iterator[str]:
    """The vector arithmetic of each innermost loop that has much of it. A cached kernel keeps no assembly."""
    fresh = numba.jit(signature, **kernel.targetoptions)(kernel.py_func)
    for label, body in re.findall(r"^(\.LBB\w+):\n((?:\t.*\n)+)", fresh.inspect_asm(signature), re.MULTILINE):
        loop, repeats, _ = body.partition(f"\t{label}\n")
        counts = Counter(f"{name} {register}" for name, register in ARITHMETIC.findall(loop))
        if repeats and counts.total() >= 8:
            used = ", ".join(f"{count} {name}" for name, count in counts.most_common())
            yield f"{used} | {len(loop.splitlines())} | {len(SPILL.findall(loop))}"


def main(rows: int) -> None:
    print_measures(measures(rows))
    print_instructions()


def print_measures(measured: Iterable[Measure]) -> None:
    use_threads(1)
    print("| Kernel, one thread | ms | Set beside | ms | Speed, as a share of that |\n" + "|---" * 5 + "|")
    for each in measured:
        # They take turns, so that a busy moment hits both.
        turns = [(best_of(1, each.run), best_of(1, each.run_limit)) for _ in range(REPEATS)]
        ours, limit = 1000 * np.min(turns, axis=0)
        print(f"| {each.work} | {ours:.3g} | {each.limit} | {limit:.3g} | {limit / ours:.0%} |", flush=True)
    use_threads()


def print_instructions() -> None:
    """The kernels must have run, which shows what types they take."""
    print("\n| Kernel | Vector arithmetic in an inner loop | All instructions | Spills |\n" + "|---" * 4 + "|")
    for name, kernel in (("kNN", scan.search), ("Lloyd", kernels.scan)):
        for loop in dict.fromkeys(inner_loops(kernel, kernel.signatures[0])):
            print(f"| {name} | {loop} |")
