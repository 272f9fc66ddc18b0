"""How near the machine's limit the kernel of ALS runs on one thread, and the instructions it uses."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from scipy.sparse import csr_array

from benchmarks.inputs.interactions import generate
from benchmarks.parts.limits_vectors import Measure, inner_loops, print_measures, product
from recserve.families.lfm.ranking.kernels import solve_rows
from recserve.families.lfm.ranking.subproblem import Subproblem, padded_zeros

_FACTORS, _STEPS = 64, 2
# For each entry: a dot product, a sum and squares (two) at first, then a dot product and a sum, then a dot product.
_PRODUCTS_AN_ENTRY = 7


def measures(rows: int) -> Iterator[Measure]:
    table, random = generate(rows), np.random.default_rng(0)
    pairs = tuple(table[name].to_numpy().astype(np.int32) for name in ("user", "item"))
    by_user = csr_array((np.ones(len(table), np.float32), pairs))
    for name, matrix in (("users", by_user), ("items", by_user.T.tocsr())):
        weights = (np.ones(count, np.float32) for count in (*matrix.shape, matrix.shape[0]))
        side = Subproblem(matrix.indptr, matrix.indices, matrix.data, *weights)
        fixed = padded_zeros(matrix.shape[1], _FACTORS)
        fixed[:] = random.normal(0, 0.1, fixed.shape)
        run, work = partial(side.solve_all, fixed, (fixed**2).sum(axis=0), _STEPS), f"ALS, {rows:,} pairs, {name}"
        left = random.random((_PRODUCTS_AN_ENTRY * matrix.nnz // 512, _FACTORS), np.float32)
        yield Measure(work, run, "float32 product with as many multiplications", product(left, left[:512]))
        yield Measure(work, run, "SciPy adding up the same rows once", partial(matrix.dot, fixed))


def main(rows: int) -> None:
    print_measures(measures(rows))
    print("\n| Kernel | Vector arithmetic in an inner loop | All instructions | Spills |\n" + "|---" * 4 + "|")
    for loop in dict.fromkeys(inner_loops(solve_rows, solve_rows.signatures[0])):
        print(f"| ALS | {loop} |")
