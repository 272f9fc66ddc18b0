"""Which models and versions exist, and which is live. Each function runs in its caller's transaction."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import NamedTuple

from sqlalchemy import Connection, Select, bindparam, delete, func, insert, select, update

from recserve.errors import Conflict, NotFound
from recserve.schemas.models import BackgroundFailure, Card
from recserve.schemas.problems import Problem
from recserve.store.files.artefacts import Artefact
from recserve.store.sql.database import notify_on_commit
from recserve.store.sql.tables import models, versions

UNFITTED = 0
"""The number of the version that stands in until a model's first fit, for families that answer before it."""

_IS_LIVE = versions.c.version == models.c.live_version
# Built once: building a statement takes several times as long as running it, and each fit runs these.
_NAMED, _OF_MODEL = models.c.name == bindparam("of"), versions.c.name == bindparam("of")
_ALL = select(versions, models.c.family, _IS_LIVE.label("live")).join(models)
_VERSIONS, _LIVE = _ALL.where(_NAMED), _ALL.where(_NAMED, _IS_LIVE)
_MODEL, _CHANGE_MODEL = select(models).where(_NAMED), update(models).where(_NAMED)
_ADD_VERSION = insert(versions)
_LIVE_ORDERS = select(versions.c.version, func.coalesce(versions.c.live_order, 0)).where(_OF_MODEL)
_CHANGE_VERSION = update(versions).where(_OF_MODEL, versions.c.version == bindparam("number"))
_DELETE_VERSION = delete(versions).where(versions.c.artefact == bindparam("key"))


@dataclass(frozen=True)
class Version:
    """One stored version of a model."""

    name: str
    family: str
    number: int
    artefact: Artefact
    card: Card


class FailedFits(NamedTuple):
    """A model's failed fits for which no caller was waiting."""

    total: int = 0
    latest: BackgroundFailure | None = None
    """None if a fit has succeeded since."""


def _select(connection: Connection, query: Select, name: str | None = None) -> list[Version]:
    # Sorted here, since a database sorts text by its locale.
    rows = sorted(connection.execute(query, {"of": name}), key=lambda row: (row.name, -row.version))
    return [
        Version(
            row.name,
            row.family,
            row.version,
            Artefact(row.artefact, row.sha256, row.size),
            Card.model_validate(row.card | {"live": bool(row.live)}),
        )
        for row in rows
    ]


def family_of(connection: Connection, name: str) -> str | None:
    model = connection.execute(_MODEL, {"of": name}).first()
    return model.family if model else None


def unknown_model(name: str) -> NotFound:
    return NotFound(f"There is no model named {name!r}. GET /v1/models lists them.", "unknown_model")


def check_family(name: str, held_by: str | None, wanted: str) -> None:
    if held_by not in (None, wanted):
        raise Conflict(
            f"The name {name!r} is held by the family {held_by}, not {wanted}. Use another name.", "name_taken"
        )


def all_versions(connection: Connection) -> list[Version]:
    return _select(connection, _ALL)


def live_versions(connection: Connection) -> list[Version]:
    return _select(connection, _ALL.where(_IS_LIVE))


def versions_of(connection: Connection, name: str) -> list[Version]:
    """Newest first."""
    if found := _select(connection, _VERSIONS, name):
        return found
    raise unknown_model(name)


def live_version(connection: Connection, name: str) -> Version:
    if found := _select(connection, _LIVE, name):
        return found[0]
    raise unknown_model(name)


def version(connection: Connection, name: str, number: int) -> Version:
    kept = versions_of(connection, name)
    for candidate in kept:
        if candidate.number == number:
            return candidate
    numbers = ", ".join(str(candidate.number) for candidate in kept)
    raise NotFound(f"Model {name!r} has no version {number}. It has {numbers}.", "unknown_version")


def add_version(connection: Connection, card: Card, artefact: Artefact, *, first: int = 1) -> Version:
    """Store a card as its model's next version, creating the model if need be. It goes live if the card says so.

    The version is numbered here, and numbers are not reused while the model exists.
    """
    name, family = card.name, card.family
    model = connection.execute(_MODEL, {"of": name}).first()
    if model is None:
        connection.execute(insert(models).values(name=name, family=family, last_version=0))
    else:
        check_family(name, model.family, family)
    number = model.last_version + 1 if model else first
    card = card.model_copy(update={"version": number})
    stored = card.model_dump(exclude_unset=True, exclude={"live"})
    file = {"artefact": artefact.key, "sha256": artefact.sha256, "size": artefact.size}
    connection.execute(_ADD_VERSION, {"name": name, "version": number, "card": stored} | file)
    connection.execute(_CHANGE_MODEL, {"of": name, "last_version": number, "fit_failure": None})
    if card.live:
        set_live(connection, name, number)
    return Version(name, family, number, artefact, card)


def add_failed_fit(connection: Connection, name: str, at: str, problem: Problem) -> None:
    """Record the failure of a fit for which no caller was waiting. The model shows it until its next version."""
    failure = {"at": at, "code": problem.code, "detail": problem.detail}
    connection.execute(_CHANGE_MODEL.values(failed_fits=models.c.failed_fits + 1, fit_failure=failure), {"of": name})


def failed_fits(connection: Connection) -> dict[str, FailedFits]:
    """By name, for the models that have had any."""
    query = select(models.c.name, models.c.failed_fits, models.c.fit_failure).where(models.c.failed_fits > 0)
    return {
        name: FailedFits(count, failure and BackgroundFailure(task="fit", count=count, **failure))
        for name, count, failure in connection.execute(query)
    }


def set_live(connection: Connection, name: str, number: int) -> None:
    notify_on_commit(connection, name)
    connection.execute(_CHANGE_MODEL, {"of": name, "live_version": number})
    order = max(_live_orders(connection, name).values()) + 1
    connection.execute(_CHANGE_VERSION, {"of": name, "number": number, "live_order": order})


def _live_orders(connection: Connection, name: str) -> dict[int, int]:
    return dict(connection.execute(_LIVE_ORDERS, {"of": name}).all())


def delete_versions(connection: Connection, deleted: list[Version]) -> None:
    if deleted:
        connection.execute(_DELETE_VERSION, [{"key": each.artefact.key} for each in deleted])


def prune(connection: Connection, name: str, keep: int, spare: Collection[int]) -> list[Version]:
    """Delete and return all but the live version, the versions in `spare`, and `keep` others.

    Those that were live most recently are kept first, since a rollback wants them; then the newest.
    """
    orders = _live_orders(connection, name)
    others = [each for each in versions_of(connection, name) if not each.card.live]
    fitted = sorted((each.number for each in others if each.number != UNFITTED), key=lambda number: -orders[number])
    deleted = [each for each in others if each.number not in (*spare, *fitted[:keep])]
    delete_versions(connection, deleted)
    return deleted


def delete_model(connection: Connection, name: str) -> list[Version]:
    notify_on_commit(connection, name)
    deleted = versions_of(connection, name)
    delete_versions(connection, deleted)
    connection.execute(delete(models).where(models.c.name == name))
    return deleted


def artefact_keys(connection: Connection) -> set[str]:
    return set(connection.scalars(select(versions.c.artefact)))
