"""Kernels that were compiled on another machine, or by another user."""

import os
import subprocess
import sys

import pytest

from recserve.kernels import cache
from recserve.kernels.simd import targets
from tests.servers import PATIENCE

pytestmark = pytest.mark.system

PROGRAM = """
import os, sys

if lacking := os.environ.get("PROCESSOR_LACKS"):
    import llvmlite.binding as llvm

    features = llvm.get_host_cpu_features()
    features.update({name: False for name in features if name.startswith(tuple(lacking.split()))})
    llvm.get_host_cpu_features, llvm.get_host_cpu_name = lambda: features, lambda: "x86-64"

from recserve.kernels.jit import kernel

@kernel
def double(number):
    return 2 * number

assert double(21) == 42
print("compiled" if double.stats.cache_misses else "loaded", os.environ.get("NUMBA_CPU_NAME"))
"""


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    program = tmp_path_factory.mktemp("program") / "program.py"
    program.write_text(PROGRAM)
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(("NUMBA_", "RECSERVE_"))}

    def run(folder, prefix=(), **variables):
        environment = inherited | {"RECSERVE_KERNEL_CACHE": str(folder)} | variables
        line = [*prefix, sys.executable, program]
        return subprocess.check_output(line, env=environment, text=True, timeout=PATIENCE).split()

    return run


@pytest.fixture(scope="module")
def prebuilt(tmp_path_factory, run):
    if "x86-64-v3" not in [target.cpu for target in targets.supported()]:
        pytest.skip("needs a processor with AVX2")
    folder = tmp_path_factory.mktemp("prebuilt")
    cache.prebuild(folder, lambda variables: run(folder, **variables))
    return {"RECSERVE_PREBUILT_KERNELS": str(folder)}


def test_a_processor_unlike_the_builders_compiles_nothing(run, prebuilt, tmp_path):
    assert run(tmp_path / "a", **prebuilt) == ["loaded", targets.supported()[0].cpu]
    assert run(tmp_path / "b", PROCESSOR_LACKS="avx512", **prebuilt) == ["loaded", "x86-64-v3"]


def test_a_processor_with_no_prebuilt_kernels_compiles_once(run, prebuilt, tmp_path):
    starts = [run(tmp_path, PROCESSOR_LACKS="avx fma f16c vaes vpclmul amx sha512 sm", **prebuilt) for _ in range(2)]
    assert starts == [["compiled", "None"], ["loaded", "None"]]


def test_a_read_only_cache_is_still_read(run, tmp_path):
    # Root may write anywhere, unless it gives up that right.
    prefix = ("setpriv", "--bounding-set=-dac_override") if os.geteuid() == 0 else ()
    assert run(tmp_path)[0] == "compiled"
    subprocess.run(["chmod", "-R", "a-w", tmp_path], check=True)
    assert run(tmp_path, prefix)[0] == "loaded"
    assert run(tmp_path / "absent", prefix)[0] == "compiled"
    assert not (tmp_path / "absent").exists()
