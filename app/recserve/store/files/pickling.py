"""A model's state as a joblib file, and back.

joblib pickles in Python, which is slow for the thousands of small values in a model. It is therefore given only the
large arrays, and the rest as one ordinary pickle. A file may come from a backup that somebody altered, so reading never
lets it choose what is called.
"""

import io
import pickle
from typing import Any

import joblib
import numpy as np
from joblib.numpy_pickle import NumpyArrayWrapper, NumpyUnpickler

from recserve.errors import Damaged
from recserve.store.files.model_formats import FORMAT

# Each mapped array holds a file descriptor.
_LARGE_BYTES = 1 << 20


class _StatePickler(pickle.Pickler):
    """Writes a small array as its bytes, and a large one as its place in `large_arrays`."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file, protocol=5)
        self.large_arrays: list[np.ndarray] = []

    def persistent_id(self, value: Any) -> Any:
        if not isinstance(value, np.ndarray):
            return None
        if value.nbytes < _LARGE_BYTES:
            order: Any = "F" if value.flags.fnc else "C"
            return value.shape, value.dtype, order, bytearray(value.tobytes(order))
        self.large_arrays.append(value)
        return len(self.large_arrays) - 1


def dump(state: Any, file: Any) -> None:
    """`file` needs only `write` and `tell`."""
    pickler = _StatePickler(pickled := io.BytesIO())
    pickler.dump(state)
    joblib.dump({"format": FORMAT, "model": pickled.getvalue(), "arrays": pickler.large_arrays}, file)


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


class _Restricted:
    def find_class(self, module: str, name: str) -> Any:
        if (wanted := f"{module}.{name}") not in _ALLOWED:
            raise Damaged(f"its file asks for {wanted!r}, and a model holds only arrays and plain values")
        return _ALLOWED[wanted]


class _FileUnpickler(_Restricted, NumpyUnpickler):
    pass


class _StateUnpickler(_Restricted, pickle.Unpickler):
    def __init__(self, pickled: bytes, large_arrays: list[np.ndarray]) -> None:
        super().__init__(io.BytesIO(pickled))
        self._large_arrays = large_arrays

    def persistent_load(self, id: Any) -> np.ndarray:
        if isinstance(id, int):
            return np.asarray(self._large_arrays[id])
        shape, dtype, order, data = id
        return np.frombuffer(data, dtype).reshape(shape, order=order)


def load(file: io.BufferedReader, *, mapped: bool) -> tuple[int, Any]:
    """The file's format and state, if it holds only arrays and plain values. Large arrays may be `mapped`."""
    # Mapping takes a path, and this one leads to the very file that was checked. It is copy-on-write, since numba
    # would compile every kernel again for read-only arrays.
    path = f"/proc/self/fd/{file.fileno()}"
    stored = _FileUnpickler(path, file, ensure_native_byte_order=not mapped, mmap_mode="c" if mapped else None).load()
    if stored["format"] > FORMAT:
        raise Damaged("it was written by a later release of recserve")
    if "arrays" not in stored:
        return stored["format"], _unmap_small_arrays(stored["model"])
    return stored["format"], _StateUnpickler(stored["model"], stored["arrays"]).load()


def _unmap_small_arrays(state: Any) -> Any:
    """The state with ordinary arrays, of which the large ones are still mapped. Format 1 gave all of them to joblib."""
    if isinstance(state, np.memmap):
        return np.asarray(state) if state.nbytes >= _LARGE_BYTES else np.array(state)
    if isinstance(state, dict):
        return {key: _unmap_small_arrays(value) for key, value in state.items()}
    return [_unmap_small_arrays(value) for value in state] if isinstance(state, list) else state
