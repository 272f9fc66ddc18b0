"""Hooks for a family that keeps data of its own beside its versions."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Connection

from recserve.families.base import Family
from recserve.schemas.models import Card
from recserve.store.sql.model_versions import Version
from recserve.store.sql.queue import JobRow
from recserve.store.store import Store


@dataclass(frozen=True)
class StatefulFamily(Family):
    """A family that is fitted on its stored data, rather than on a table in the request."""

    read: Callable[[Store, str], Any]
    """`read(store, name)` gives what `fit` takes in place of a table."""
    promotes: Callable[..., bool]
    """`promotes(what was read, request, fitted)` says whether the new version should go live."""


class LifecycleHooks:
    """What `Models` calls at each change to a model of one family. These defaults do nothing.

    The context managers are entered before any other lock, and the other methods run in the change's transaction.
    """

    def switching(self, name: str, model: Any) -> AbstractContextManager[Callable[[Version], None] | None]:
        """Prepare to serve `model`. Yields the function to call once it is live, or None if the registry serves it."""
        return nullcontext()

    def deleting(self, name: str) -> AbstractContextManager[None]:
        return nullcontext()

    def fitted(self, connection: Connection, job: JobRow, version: Version) -> None:
        pass

    def activated(self, connection: Connection, name: str) -> None:
        pass

    def deleted(self, connection: Connection, name: str, purge: bool) -> None:
        """May refuse, by raising."""

    def versions_in_use(self, connection: Connection, name: str) -> dict[int, str]:
        """The versions that must be kept even if they are not live, each with the reason and its cure."""
        return {}

    def describe(self, connection: Connection, card: Card) -> Card:
        """Add the model's current state to a card. A job stores this as its result."""
        return card

    def name_users(self, connection: Connection, card: Card) -> Card:
        """Add users' ids to a card that is about to be answered. They are never stored, so none outlasts an erasure."""
        return card
