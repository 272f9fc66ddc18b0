"""Families of processors that kernels can be compiled for ahead of time, as for an image.

numba compiles for one exact model of processor, and so would find nothing of use in a cache from another machine.
"""

import os
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Target:
    """A family of processors, and the instruction sets that all its members have."""

    cpu: str
    """LLVM's name for it."""
    features: tuple[str, ...]

    @property
    def environment(self) -> dict[str, str]:
        """What makes numba compile for it."""
        return {"NUMBA_CPU_NAME": self.cpu, "NUMBA_CPU_FEATURES": ",".join(f"+{each}" for each in self.features)}

    def marker(self, folder: Path) -> Path:
        """The file that says that `folder` holds all kernels for this target."""
        return folder / f"{self.cpu}.target"


_AVX2 = ("avx", "avx2", "bmi", "bmi2", "f16c", "fma", "lzcnt", "movbe", "popcnt", "xsave")
_AVX512 = ("avx512f", "avx512bw", "avx512cd", "avx512dq", "avx512vl", "avx512vnni")
_FASTEST_FIRST = (Target("x86-64-v4", _AVX2 + _AVX512), Target("x86-64-v3", _AVX2), Target("generic", ("neon",)))


def supported() -> list[Target]:
    """The targets whose code this processor runs, fastest first."""
    from llvmlite.binding import get_host_cpu_features

    features = get_host_cpu_features()
    return [target for target in _FASTEST_FIRST if all(map(features.get, target.features))]


def use_fastest(prebuilt: Path) -> None:
    """Have numba compile for the fastest target that `prebuilt` holds, unless it was given a processor."""
    from numba import config

    target = next((each for each in supported() if each.marker(prebuilt).exists()), None)
    if target and config.CPU_NAME is None and config.CPU_FEATURES is None:
        os.environ.update(target.environment)
        config.reload_config()
