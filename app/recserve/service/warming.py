"""Compile every kernel, or load it from the cache, before a request needs it."""

import os
import subprocess
import sys
from pathlib import Path

from filelock import FileLock

from recserve.data import factorizing
from recserve.data.formats import json_columns
from recserve.kernels.cache import prebuild
from recserve.kernels.jit import CACHE_ROOT
from recserve.service.families import FAMILIES


def warm_kernels() -> None:
    # numba's cache is not safe when two processes add to it at once, and the second would only repeat the work.
    with FileLock(CACHE_ROOT / "warming.lock"):
        factorizing.warm()
        json_columns.warm()
        for family in FAMILIES.values():
            family.warm()


def prebuild_kernels(folder: Path) -> None:
    line = [sys.executable, "-m", "recserve", "warm"]
    prebuild(folder, lambda variables: subprocess.run(line, env=os.environ | variables, check=True))
