"""Notes for a catalogue and events that use different ids, so that neither is of any use to the other."""

from collections.abc import Sequence

import numpy as np

from recserve.data.messages import quoted
from recserve.recommender.state.catalogue import Catalogue, Status
from recserve.service.live.events.log import LogSnapshot

_RECENT_EVENTS = 1000
# A few new products have no events yet, and that is no mistake.
_WHOLE_CATALOGUE = 20


def _posted(catalogue: Catalogue, items: np.ndarray) -> np.ndarray:
    status = catalogue.status.take(items)
    return (status != Status.MENTIONED.value) & (status != Status.FORGOTTEN.value)


def _meets_posted(catalogue: Catalogue, logged: np.ndarray) -> bool:
    return bool(_posted(catalogue, logged[-_RECENT_EVENTS:]).any() or _posted(catalogue, logged).any())


def _note(catalogue: Catalogue, posted: str, logged: np.ndarray) -> str:
    example = quoted(catalogue.ids[logged[-1]])
    return f"no event matches these items: their ids are like {quoted(posted)}, and those of events like {example}"


def of_items(catalogue: Catalogue, ids: Sequence[str], column: str, log: LogSnapshot, events: np.ndarray) -> list[str]:
    """After these items were written. `events` is how many each item has in the log."""
    numbers = catalogue.find(ids)
    if not len(log) or events[numbers[numbers < len(events)]].any():
        return []
    logged = log.column("item", log.latest_rows(_RECENT_EVENTS))
    matches = len(ids) < _WHOLE_CATALOGUE and (
        _posted(catalogue, logged).any() or _posted(catalogue, np.flatnonzero(events)).any()
    )
    advice = f"; if {quoted(column)} is not what events quote, set `item_column`"
    return [] if matches else [_note(catalogue, ids[0], logged) + advice]


def of_events(catalogue: Catalogue, ids: Sequence[str], columns: dict[str, str]) -> list[str]:
    """After a table of events for these items was stored. A single click is not worth the time."""
    if len(ids) < 2 or not catalogue.schema.inferred:
        return []
    items = catalogue.known(ids)
    if not len(items) or _posted(catalogue, items).any():
        return []
    return [f"no id in column {quoted(columns['item'])}, such as {quoted(ids[0])}, matches an item of the catalogue"]


def of_log(catalogue: Catalogue, logged: np.ndarray) -> list[str]:
    """For a version's card."""
    if not catalogue.described or _meets_posted(catalogue, logged):
        return []
    first = catalogue.ids[int(_posted(catalogue, np.arange(len(catalogue))).argmax())]
    return [f"The catalogue is of no use to the fit, since {_note(catalogue, first, logged)}."]
