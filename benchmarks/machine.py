"""Which instructions each library uses. They choose as they load, so this module imports none of them at its top."""

import os
import sys
from pathlib import Path

_AVX2 = {
    "NUMBA_CPU_NAME": "haswell",
    "NUMBA_CPU_FEATURES": "+avx,+avx2,+fma,+f16c,+bmi,+bmi2,+lzcnt,+popcnt",
    "OPENBLAS_CORETYPE": "Haswell",
    "FAISS_SIMD_LEVEL": "AVX2",
    "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR",
}


def choose_instructions(only_avx2: bool) -> None:
    """For this process and the servers that it starts."""
    if only_avx2:
        os.environ.update(_AVX2)
    elif "avx512bw" in Path("/proc/cpuinfo").read_text():
        # The OpenBLAS in faiss's wheel does not know newer processors, and gives them a slow kernel.
        os.environ.setdefault("OPENBLAS_CORETYPE", "SkylakeX")


def describe(threads: int) -> str:
    from threadpoolctl import threadpool_info

    from recserve.kernels.simd.vectors import HAS_AVX512

    blas = (each for each in threadpool_info() if each["user_api"] == "blas")
    chosen = sorted({f"BLAS in {Path(each['filepath']).parent.name}: {each.get('architecture')}" for each in blas})
    if faiss := sys.modules.get("faiss"):
        chosen.append(f"faiss: {faiss.SIMDConfig.get_level_name()}")
    return f"{threads} cores. numba: {'with' if HAS_AVX512 else 'without'} AVX-512. {'. '.join(chosen)}."
