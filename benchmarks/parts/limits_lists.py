"""How near the machine's limit the kernels behind lists and searches run on one thread, and their instructions."""

import re
from collections import Counter
from collections.abc import Iterator
from functools import partial
from typing import Any

import numba
import numpy as np
from scipy.sparse import csr_array

from benchmarks.parts.limits_vectors import Measure, print_measures
from recserve.families.lfm import index_kernels as item_kernels
from recserve.families.lfm.index import NO_ITEMS, Codes, ItemIndex, ItemLists
from recserve.families.tfidf.search.kernels import LEAST_SCORE, max_score
from recserve.recommender.ranking.kernels import add_curve, csr_arrays, sum_rows

FACTORS, N, TERMS = 64, 10, 8
PACKED = re.compile(r"^\s+(vpdp\w+|vpmadd\w+|vpmovsx\w+|vfmadd\w+ps|v(?:mul|div)ps)\s.*%([xyz]mm)\d+$", re.MULTILINE)


def item_scans(items: int) -> Iterator[Measure]:
    """The vectors are of one length, so that the LFM's scan cannot stop early."""
    vectors = np.random.default_rng(0).standard_normal((items + 1, FACTORS), np.float32)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    query, vectors, shape = vectors[0], vectors[1:], f"{items:,} × {FACTORS}"
    codes, unseen = Codes(vectors), ItemLists.repeated(NO_ITEMS, 1)
    scans = {
        f"LFM top {N}, {shape}": partial(ItemIndex(vectors).best, query[None], N, unseen),
        f"Live scores of factors, {shape}": partial(codes.dots, query),
    }
    for work, run in scans.items():
        yield Measure(work, run, "reading the 8-bit codes", codes.tiles.ravel().view(np.int32).max)
        yield Measure(work, run, "float32 matrix-vector product", partial(np.dot, vectors, query))

    scores, values, curve = np.zeros(items, np.float32), vectors[:, 0].copy(), np.ones((3, 2), np.float32)
    run, adding = partial(add_curve, scores, values, curve, 0.5), partial(np.add, scores, values, scores)
    yield Measure(f"Live blend of a signal, {items:,}", run, "adding two arrays", adding)


def posting_scans(documents: int) -> Iterator[Measure]:
    """Each term is in a tenth of the documents, and none may be pruned."""
    random = np.random.default_rng(0)
    matrix = csr_array(np.maximum(random.random((TERMS, documents), np.float32) - 0.9, 0))
    starts, holders, weights = csr_arrays(matrix)
    terms, factors, size = np.arange(TERMS, dtype=np.int32), np.ones(TERMS, np.float32), f"{matrix.nnz:,}"
    postings, query = (starts.astype(np.int64), holders, weights), (terms, factors, factors * np.inf)
    scans = {
        f"TF-IDF top {N}, {size} postings": partial(max_score, postings, query, factors[:0], LEAST_SCORE, N),
        f"Live sum of {size} links": partial(sum_rows, (starts, holders, weights), terms, factors, documents),
    }
    for work, run in scans.items():
        yield Measure(work, run, "reading the entries", lambda: (holders.max(), weights.max()))
        yield Measure(work, run, "SciPy's sparse product", partial(matrix.T.dot, factors))


def instructions(kernel: Any) -> str:
    """The kernel must have run, which shows what types it takes. A cached one keeps no assembly."""
    signature = kernel.signatures[0]
    assembly = numba.jit(signature, **kernel.targetoptions)(kernel.py_func).inspect_asm(signature)
    counts = Counter(f"{name} {register}" for name, register in PACKED.findall(assembly))
    return ", ".join(f"{count} {name}" for name, count in counts.most_common(4)) or "none: scattered sums are scalar"


def main(rows: int) -> None:
    print_measures([*item_scans(max(rows // 50, 1000)), *item_scans(rows), *posting_scans(rows)])
    print("\n| Kernel | Commonest vector arithmetic |\n|---|---|")
    for kernel in (item_kernels.scan, item_kernels.coded_dots, add_curve, sum_rows, max_score):
        print(f"| `{kernel.__name__}` | {instructions(kernel)} |")
