"""Compile every kernel, or load it from the cache, before a request needs it."""

from filelock import FileLock

from recserve.data import vocabulary
from recserve.kernels.jit import CACHE_ROOT
from recserve.service.families import FAMILIES


def warm_kernels() -> None:
    # numba's cache is not safe when two processes add to it at once, and the second would only repeat the work.
    CACHE_ROOT.mkdir(parents=True, exist_ok=True)
    with FileLock(CACHE_ROOT / "warming.lock"):
        vocabulary.warm()
        for family in FAMILIES.values():
            family.warm()
