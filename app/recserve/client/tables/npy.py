"""An array as a .npy file. Imported only when one is sent, since it loads NumPy."""

import io

import numpy as np


class NpyFile(io.RawIOBase):
    """Reads from the array itself, which saves a copy of it."""

    def __init__(self, array: np.ndarray) -> None:
        array = array if array.flags.f_contiguous else np.ascontiguousarray(array)
        header = io.BytesIO()
        np.lib.format.write_array_header_1_0(header, np.lib.format.header_data_from_array_1_0(array))
        self._header, self._cells = header.getvalue(), np.asarray(array).ravel("A").view(np.uint8).data
        self._place, self._size = 0, len(self._header) + len(self._cells)

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._place = offset + (0, self._place, self._size)[whence]
        return self._place

    def read(self, count: int = -1) -> bytes:
        start, lead = self._place, len(self._header)
        self._place = stop = self._size if count < 0 else min(start + count, self._size)
        return self._header[start:stop] + self._cells[max(start - lead, 0) : max(stop - lead, 0)].tobytes()
