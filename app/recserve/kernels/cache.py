"""Giving numba a cache that it can write to, filled with the prebuilt kernels if there are any.

numba reads no cache that it cannot write to, so kernels in a read-only folder are copied.
"""

import atexit
import logging
import os
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path
from uuid import uuid4

from filelock import FileLock
from platformdirs import user_cache_path

from recserve.kernels.simd import targets

CACHE_VARIABLE, PREBUILT_VARIABLE = "RECSERVE_KERNEL_CACHE", "RECSERVE_PREBUILT_KERNELS"
# The file that tells one set of prebuilt kernels from another.
_BUILD_ID = "build-id"

log = logging.getLogger("recserve")


def prepare_cache() -> None:
    """The choices go into the environment, where child processes find them too."""
    root = _writable(Path(os.environ.get(CACHE_VARIABLE) or user_cache_path("recserve")))
    os.environ[CACHE_VARIABLE] = str(root)
    if prebuilt := os.environ.get(PREBUILT_VARIABLE):
        try:
            _install(Path(prebuilt), root)
        except OSError as error:
            log.warning("cannot use the kernels in %s: %s", PREBUILT_VARIABLE, error)
        else:
            targets.use_fastest(Path(prebuilt))


def prebuild(folder: Path, compile_all: Callable[[dict[str, str]], object]) -> None:
    """Fill `folder` for each target that this processor can run, or if there is none, for this processor alone.

    A process compiles for one target, so `compile_all` starts another, with the variables that it is given.
    """
    variables = {CACHE_VARIABLE: str(folder), PREBUILT_VARIABLE: ""}
    for target in (supported := targets.supported()):
        compile_all(variables | target.environment)
        target.marker(folder).touch()
    if not supported:
        compile_all(variables)
    (folder / _BUILD_ID).write_text(uuid4().hex)


def _writable(root: Path) -> Path:
    try:
        root.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=root).close()
    except OSError as error:
        log.warning(
            "cannot write to %s (%s), so new kernels are not kept; see %s", root, error.strerror, CACHE_VARIABLE
        )
        temporary = Path(tempfile.mkdtemp(prefix="recserve-kernels-"))
        atexit.register(shutil.rmtree, temporary, ignore_errors=True)
        _copy_kernels(root, temporary)
        return temporary
    return root


def _install(prebuilt: Path, root: Path) -> None:
    build, installed = (prebuilt / _BUILD_ID).read_text(), root / _BUILD_ID
    with FileLock(root / "installing.lock"):
        if not installed.exists() or installed.read_text() != build:
            _copy_kernels(prebuilt, root)
            installed.write_text(build)


def _copy_kernels(source: Path, root: Path) -> None:
    # Not copytree, which would copy the lack of permission to write as well.
    for folder, _, names in os.walk(source):
        target = root / Path(folder).relative_to(source)
        target.mkdir(exist_ok=True)
        for name in names:
            if name.endswith((".nbi", ".nbc")):
                shutil.copyfile(Path(folder, name), target / name)
