"""The available items that pass some filters. Requests with the same filters share the work of finding them."""

from typing import Any

import numpy as np
import orjson

from recserve.recommender.rules.filters import passing
from recserve.recommender.state.catalogue import Catalogue
from recserve.recommender.state.lazy import lazy


class Selection:
    """Immutable. `mask` is bool[items], and `count` of them are true."""

    def __init__(self, mask: np.ndarray, catalogue: Catalogue | None = None, key: bytes = b"") -> None:
        self.mask, self.count, self._catalogue, self._key = mask, int(np.count_nonzero(mask)), catalogue, key

    @classmethod
    def available(cls, catalogue: Catalogue) -> "Selection":
        return cls(catalogue.available, catalogue)

    @lazy
    def items(self) -> np.ndarray:
        """Ascending int32."""
        return np.flatnonzero(self.mask).astype(np.int32)

    def narrowed(self, conditions: dict[str, Any], field: str, wanted: bool = True) -> "Selection":
        assert self._catalogue is not None
        mask = passing(self._catalogue, conditions, field) == wanted
        return Selection(self.mask & mask, self._catalogue, self._key + orjson.dumps([conditions, wanted]))
