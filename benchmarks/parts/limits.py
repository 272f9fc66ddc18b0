"""How near the machine's limit the kernels run, and fits on a Dask cluster. Each module prints its own tables."""

import subprocess
import sys

from benchmarks.harness import Bench, Row

SIZES = (10**6,)


def _run(module: str, rows: int) -> list[Row]:
    """In a process of its own, since it sets the number of threads."""
    print(flush=True)
    subprocess.run([sys.executable, "-c", f"from benchmarks.{module} import main; main({rows})"], check=True)
    return []


def vectors(bench: Bench) -> list[Row]:
    return _run("limits_vectors", bench.rows)


def lists(bench: Bench) -> list[Row]:
    return _run("limits_lists", bench.rows)


def als(bench: Bench) -> list[Row]:
    return _run("limits_als", bench.rows)


def cluster(bench: Bench) -> list[Row]:
    return _run("cluster", bench.rows)


GROUPS = (vectors, lists, als, cluster)
