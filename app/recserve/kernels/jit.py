"""The decorators that compile a function into a numba kernel, and cache its machine code."""

import hashlib
import os
import re
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from platformdirs import user_cache_path

Function = TypeVar("Function", bound=Callable[..., Any])

CACHE_ROOT = Path(os.environ.get("RECSERVE_KERNEL_CACHE") or user_cache_path("recserve"))

_IMPORT_ROOT = Path(__file__).parents[2]
_FROM_IMPORT = re.compile(r"^from (recserve[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)
_COMPILER_IMPORT = re.compile(r"^(from|import) (numba|llvmlite|recserve\.kernels\.(jit|simd))\b", re.MULTILINE)


@cache
def _imported_kernel_files(file: Path) -> list[Path]:
    """The modules of compiled code that a module imports directly."""
    modules = []
    for package, names in _FROM_IMPORT.findall(file.read_text("utf-8")):
        modules += [package, *(f"{package}.{name}" for name in re.findall(r"\w+", names))]
    files = (_IMPORT_ROOT / f"{module.replace('.', '/')}.py" for module in modules)
    return [file for file in files if file.is_file() and _COMPILER_IMPORT.search(file.read_text("utf-8"))]


@cache
def _fingerprint(file: Path) -> str:
    """A hash of a module and of all the compiled code that it imports, directly or not."""
    imported = "".join(map(_fingerprint, _imported_kernel_files(file)))
    return hashlib.sha256(file.read_bytes() + imported.encode()).hexdigest()[:16]


def _compile(function: Function, **options: Any) -> Function:
    # numba only notices edits to a kernel's own file, and would keep stale copies of the kernels that it calls.
    numba.config.CACHE_DIR = str(CACHE_ROOT / _fingerprint(Path(function.__code__.co_filename)))
    return cast(Function, numba.njit(nogil=True, cache=True, error_model="numpy", **options)(function))


def kernel(function: Function) -> Function:
    """Compile a serial loop that releases the GIL. Sums may be reordered, so that they vectorize."""
    # Full fastmath would assume that NaN and infinity never occur.
    return _compile(function, fastmath={"reassoc", "contract"})


def exact_kernel(function: Function) -> Function:
    """Like `kernel`, with arithmetic done in the order written."""
    return _compile(function)


def inline_kernel(function: Function) -> Function:
    """A small helper that is copied into the kernels that call it."""
    return _compile(function, fastmath={"reassoc", "contract"}, inline="always")
