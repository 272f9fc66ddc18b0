"""Reading a model file without letting it choose what is called. One may come from a backup that somebody altered."""

from io import BufferedReader
from typing import Any

import numpy as np
from joblib.numpy_pickle import NumpyArrayWrapper, NumpyUnpickler

from recserve.errors import Damaged


def _dtype(*arguments: Any) -> np.dtype[Any]:
    if (dtype := np.dtype(*arguments)).hasobject:
        raise Damaged("its file holds an array of Python objects, which no model does")
    return dtype


_ALLOWED = {
    "joblib.numpy_pickle.NumpyArrayWrapper": NumpyArrayWrapper,
    "numpy.dtype": _dtype,
    # A dict's key may be a NumPy scalar.
    "numpy._core.multiarray.scalar": lambda dtype, data: np.frombuffer(data, dtype)[0],
    # joblib notes each array's class, and with NumPy 2 makes no use of it.
    "numpy.ndarray": None,
    "numpy.memmap": None,
}


class _Unpickler(NumpyUnpickler):
    def find_class(self, module: str, name: str) -> Any:
        if (wanted := f"{module}.{name}") not in _ALLOWED:
            raise Damaged(f"its file asks for {wanted!r}, and a model holds only arrays and plain values")
        return _ALLOWED[wanted]


def load(file: BufferedReader, *, mapped: bool) -> Any:
    """What `joblib.dump` wrote, if that was only arrays and plain values."""
    # Mapping takes a path, and this one leads to the very file that was checked. It is copy-on-write, since numba
    # would compile every kernel again for read-only arrays.
    path = f"/proc/self/fd/{file.fileno()}"
    return _Unpickler(path, file, ensure_native_byte_order=not mapped, mmap_mode="c" if mapped else None).load()
