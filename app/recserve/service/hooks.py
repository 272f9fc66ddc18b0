"""Hooks for a family that keeps data of its own beside its versions."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Connection

from recserve.families.base import Family
from recserve.store.sql.model_versions import Version
from recserve.store.sql.queue import Job
from recserve.store.store import Store

Card = dict[str, Any]


@dataclass(frozen=True)
class StatefulFamily(Family):
    read: Callable[[Store, str], Any]
    """`read(store, name)` gives what `fit` takes in place of a table."""
    promotes: Callable[..., bool]
    """`promotes(what was read, request, fitted)` says whether the new version should go live."""


class LifecycleHooks:
    """Hears of each change to a family's models. This one keeps nothing.

    The context managers are entered before any other lock, and the other methods run in the change's transaction.
    """

    def switching(self, name: str, model: Any) -> AbstractContextManager[Callable[[Version], None] | None]:
        """Get ready to serve `model`, and give what to call once it is live; or None, to leave it to the registry."""
        return nullcontext()

    def deleting(self, name: str) -> AbstractContextManager[None]:
        return nullcontext()

    def fitted(self, connection: Connection, job: Job, version: Version) -> None:
        pass

    def activated(self, connection: Connection, name: str) -> None:
        pass

    def deleted(self, connection: Connection, name: str, purge: bool) -> None:
        """May refuse, by raising."""

    def describe(self, connection: Connection, card: Card) -> Card:
        """The card as a job's result keeps it."""
        return card

    def name_users(self, connection: Connection, card: Card) -> Card:
        """That card as it is answered. What this adds is never stored, so that it does not outlast an erasure."""
        return card
