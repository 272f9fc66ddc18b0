"""What a family provides, and what a fit returns."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Protocol

from recserve.families.panels import Panel
from recserve.schemas.base import FitRequest


class Model(Protocol):
    """A frozen dataclass, stored field by field.

    A field is an array, a SciPy CSR array, a plain value (None, bool, int, float, str, or a list or dict of those),
    another such dataclass, or a tuple of them. Renaming or removing one changes the stored format.
    """

    def plot(self) -> list[Panel]: ...


@dataclass(frozen=True)
class Fitted:
    """A model and what its card says about it, in values that JSON can hold."""

    model: Model
    params: dict[str, Any]
    """Every parameter as used, given or chosen."""
    data: dict[str, Any]
    """At least `rows`, `columns` (role to name) and `notes`."""
    metrics: Mapping[str, Any]
    summary: str
    """What was chosen and how well it does beside a plain baseline, in a few plain sentences."""
    given: list[str] | None = None
    """Those of the `params` that the request set. The service fills it in."""


@dataclass(frozen=True)
class Family:
    name: str
    request: type[FitRequest]
    model: type[Model]
    fit: Callable[..., Fitted]
    """`fit(table, request, progress)`. The table is None when the request has no `data`."""
    warm: Callable[[], None]
    """Runs every kernel once on a tiny input, so that no request waits for the compiler."""
