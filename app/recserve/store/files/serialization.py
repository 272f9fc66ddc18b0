"""A model as a dict of arrays and plain values, and back. No class is stored, so moving one breaks nothing."""

from collections.abc import Callable
from dataclasses import fields, is_dataclass
from functools import cache
from types import NoneType, UnionType
from typing import Any, get_args, get_origin, get_type_hints

import numpy as np
from scipy.sparse import csr_array

_hints: Callable[[Any], dict[str, Any]] = cache(get_type_hints)
_PLAIN = frozenset((NoneType, bool, int, float, str, bytes))


def to_state(value: Any) -> Any:
    if type(value) in _PLAIN:
        return value
    if is_dataclass(value):
        return {field.name: to_state(getattr(value, field.name)) for field in fields(value)}
    if isinstance(value, csr_array):
        return {"data": value.data, "indices": value.indices, "indptr": value.indptr, "shape": to_state(value.shape)}
    if isinstance(value, np.ndarray) and not value.dtype.hasobject:
        return value
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, list | tuple):
        return [to_state(element) for element in value]
    if isinstance(value, dict):
        return {key: to_state(element) for key, element in value.items()}
    raise TypeError(f"A model cannot store a {type(value).__name__}.")


def from_state(kind: Any, state: Any) -> Any:
    """Rebuild a value of the annotated type `kind`. A field that the state lacks takes its default."""
    if type(state) in _PLAIN:
        return state
    if isinstance(kind, UnionType):
        return from_state(_matching(get_args(kind), state), state)
    if isinstance(kind, type) and is_dataclass(kind):
        return kind(**{name: from_state(_hints(kind)[name], value) for name, value in state.items()})
    if kind is csr_array:
        return csr_array((state["data"], state["indices"], state["indptr"]), shape=tuple(state["shape"]))
    origin, arguments = get_origin(kind), get_args(kind)
    if origin in (tuple, list):
        kinds = arguments if origin is tuple and ... not in arguments else arguments[:1] * len(state)
        return origin(from_state(*pair) for pair in zip(kinds, state, strict=True))
    if origin is dict:
        return {key: from_state(arguments[1], value) for key, value in state.items()}
    return state


def _matching(kinds: tuple[Any, ...], state: Any) -> Any:
    """The member of a union that wrote `state`. Dataclasses are told apart by their field names."""
    for kind in kinds:
        if is_dataclass(kind):
            fits = isinstance(state, dict) and state.keys() <= _hints(kind).keys()
        elif kind is csr_array:
            fits = isinstance(state, dict) and "indptr" in state
        else:
            fits = (get_origin(kind), type(state)) in ((dict, dict), (list, list), (tuple, list))
        if fits:
            return kind
    return Any
