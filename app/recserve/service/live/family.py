"""The recommender as a family: its fits read the store, where other families' read the request."""

from dataclasses import replace

from recserve.errors import Invalid
from recserve.families.base import Fitted
from recserve.kernels.progress import Progress
from recserve.recommender import warm as scoring
from recserve.recommender.merchandising.warm import warm as warm_merchandising
from recserve.recommender.model import RecommenderModel
from recserve.recommender.training import fit as learning
from recserve.schemas.base import FitRequest
from recserve.service.hooks import StatefulFamily
from recserve.service.live.analytics import list_ids, outsized
from recserve.service.live.events.log import warm as warm_log
from recserve.service.live.items import matching
from recserve.service.live.loading.engines import warm as warm_engines
from recserve.service.live.loading.stored import FAMILY_NAME, StoredState

# This bounds a fit's memory.
_MOST_EVENTS = 15_000_000


class Refit(FitRequest):
    """A fit as it is queued."""

    force: bool = False
    effort: float | None = None
    automatic: bool = False
    columns: dict[str, str] = {}  # noqa: RUF012  Pydantic copies it.
    notes: list[str] = []  # noqa: RUF012
    made: list[int] | None = None
    """If the recommender was made for this fit, what `cancel_fit` needs to delete it again."""


def check_events(name: str, events: int) -> None:
    if not events:
        raise Invalid(f"{name!r} has no events to learn from. Post some first.", "no_events")


def _fit(state: StoredState, request: Refit, progress: Progress) -> Fitted:
    log = state.log.snapshot(state.settings)
    check_events(state.header.name, len(log))
    rows = log.latest_rows(_MOST_EVENTS)
    events, unseen_from = (
        log.events_at(rows),
        int(rows.searchsorted(log.row_at(state.version.card.data["revision"] + 1))),
    )
    effort = state.settings.effort if request.effort is None else request.effort
    fitted = learning.fit(events, state.catalogue, state.model, unseen_from, request.seed, progress, effort)
    notes = request.notes + fitted.data["notes"] + matching.of_log(state.catalogue, events.item)
    if len(rows) < len(log):
        notes.append(
            f"It learned from the last {len(rows):,} of {len(log):,} events. Histories and popularity use all."
        )
    data = {"columns": request.columns, "revision": state.header.revision, "automatic": request.automatic}
    assert isinstance(fitted.model, RecommenderModel)
    data |= outsized.card_data(state.catalogue, events, log.column("position", rows), fitted.model.scale, notes)
    return replace(fitted, params=fitted.params | state.header.settings | {"effort": effort}, data=fitted.data | data)


def _promotes(state: StoredState, request: Refit, fitted: Fitted) -> bool:
    return request.force or state.model is None or bool(fitted.metrics["better_or_equal"])


def _warm() -> None:
    warm_log()
    warm_engines()
    list_ids.warm()
    scoring.warm()
    warm_merchandising()


FAMILY = StatefulFamily(FAMILY_NAME, Refit, RecommenderModel, _fit, _warm, StoredState.read, _promotes)
