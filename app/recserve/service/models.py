"""Changes to which versions exist and which is live: the database first, then memory, then files."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from sqlalchemy import Connection

from recserve.errors import Cancelled, Conflict, Damaged
from recserve.schemas.models import BackgroundFailure, Card
from recserve.service.failures import SERVER, Failures
from recserve.service.hooks import LifecycleHooks
from recserve.service.registry import Registry
from recserve.store.files.artefacts import Artefact
from recserve.store.sql import model_versions, queue
from recserve.store.sql.model_versions import FailedFits, Version
from recserve.store.store import Store

_NO_HOOKS = LifecycleHooks()


def deleted(name: str) -> Cancelled:
    return Cancelled(f"The fit was cancelled, because {name!r} was deleted.")


class Models:
    """Reads cards, and commits, activates and deletes versions. It holds no state, and any thread may call it.

    A change takes its family's locks, then the registry's `change_lock`, and then a write transaction.
    """

    def __init__(
        self,
        store: Store,
        registry: Registry,
        failures: Failures,
        keep_versions: int,
        hooks: Mapping[str, LifecycleHooks],
    ) -> None:
        self._store, self._registry, self._keep_versions, self._hooks = store, registry, keep_versions, hooks
        self._failures = failures

    def cards(self) -> list[Card]:
        """The card of each model's live version."""
        with self._store.database.read() as connection:
            return self._cards(connection, model_versions.live_versions(connection))

    def card(self, name: str) -> Card:
        with self._store.database.read() as connection:
            return self._cards(connection, [model_versions.live_version(connection, name)])[0]

    def health(self) -> dict[str, tuple[str, int]]:
        """For each model, when its live version was made, and how many of its fits failed in the background."""
        with self._store.database.read() as connection:
            live, failed = model_versions.live_versions(connection), model_versions.failed_fits(connection)
        return {each.name: (each.card.created_at, failed.get(each.name, FailedFits()).total) for each in live}

    def versions(self, name: str) -> list[Card]:
        with self._store.database.read() as connection:
            return [self._card(connection, version) for version in model_versions.versions_of(connection, name)]

    def commit(self, job: queue.JobRow, card: Card, artefact: Artefact, model: Any) -> tuple[Card, list[Version]]:
        """Make a finished fit a version and end its job, in one transaction. Also returns the versions pruned."""
        hooks, wanted = self._hooks_of(job.family), card.promoted is not False
        with self._switching(hooks if wanted else _NO_HOOKS, job.name, model) as serve:
            with self._store.database.write() as connection:
                current = queue.find(connection, job.id)
                ours = current is not None and current.artefact == artefact.key
                if current and ours and current.result:
                    # This is the second try at a commit whose answer was lost.
                    return current.result, []
                if current is None or not ours or current.state != "running":
                    raise Cancelled("The fit was cancelled.")
                live = wanted and not current.superseded
                card = card.model_copy(update={"live": live} | ({} if card.promoted is None else {"promoted": live}))
                version = model_versions.add_version(connection, card, artefact)
                spare = {version.number, *hooks.versions_in_use(connection, job.name)}
                pruned = model_versions.prune(connection, job.name, self._keep_versions, spare)
                hooks.fitted(connection, current, version)
                card = hooks.describe(connection, version.card)
                queue.finish(connection, job.id, card)
                card = hooks.name_users(connection, card)
            if live:
                serve(version)
        return card, pruned

    def activate(self, name: str, number: int) -> Card:
        with self._store.database.read() as connection:
            version = model_versions.version(connection, name, number)
        hooks = self._hooks_of(version.family)
        try:
            model = self._registry.load(version)
        except Damaged:
            with self._store.database.read() as connection:
                _check_still_stored(connection, version)
            raise
        with self._switching(hooks, name, model) as serve:
            version = replace(version, card=version.card.model_copy(update={"live": True}))
            with self._store.database.write(urgent=True) as connection:
                _check_still_stored(connection, version)
                model_versions.set_live(connection, name, number)
                queue.supersede(connection, name)
                hooks.activated(connection, name)
                card = self._card(connection, version)
            serve(version)
        return card

    def delete_version(self, name: str, number: int) -> None:
        with self._registry.change_lock, self._store.database.write(urgent=True) as connection:
            version = model_versions.version(connection, name, number)
            if version.card.live:
                raise Conflict(f"Version {number} of {name!r} is live. Activate another one first.", "version_is_live")
            if reason := self._hooks_of(version.family).versions_in_use(connection, name).get(number):
                raise Conflict(f"Version {number} of {name!r} is in use. {reason}", "version_in_use")
            model_versions.delete_versions(connection, [version])
        self._store.remove_versions([version])

    def delete(self, name: str, purge: bool) -> list[queue.JobRow]:
        """Delete every version and cancel the name's fits, which are returned."""
        with self._store.database.read() as connection:
            family = model_versions.family_of(connection, name)
        hooks = self._hooks_of(family)
        with hooks.deleting(name), self._registry.change_lock:
            with self._store.database.write(urgent=True) as connection:
                held_by = model_versions.family_of(connection, name)
                if self._hooks_of(held_by) is not hooks:
                    raise Conflict(f"{name!r} was made anew while it was being deleted. Send the request again.")
                hooks.deleted(connection, name, purge)
                fits = queue.unfinished(connection, name)
                for job in fits:
                    queue.finish(connection, job.id, deleted(name))
                queue.clear_results(connection, name)
                first_fit_pending = fits and held_by is None
                removed = [] if first_fit_pending else model_versions.delete_model(connection, name)
            self._registry.drop(name)
            self._store.remove_versions(removed)
        return fits

    @contextmanager
    def _switching(self, hooks: LifecycleHooks, name: str, model: Any) -> Iterator[Callable[[Version], None]]:
        """Take the locks for a change of the live version, and yield the function that starts to serve `model`."""
        with hooks.switching(name, model) as serve_by_family, self._registry.change_lock:

            def serve(version: Version) -> None:
                if serve_by_family:
                    self._registry.forget_version(name)
                    serve_by_family(version)
                else:
                    self._registry.put(version, model)

            yield serve

    def _hooks_of(self, family: str | None) -> LifecycleHooks:
        return self._hooks.get(family or "", _NO_HOOKS)

    def _cards(self, connection: Connection, live: list[Version]) -> list[Card]:
        """Each with the `failures` that concern it now, if there are any."""
        fits, cards = model_versions.failed_fits(connection), []
        # The database has just answered, so its outage is over.
        current = [each for each in self._failures.all() if each.current and each.code != "database_down"]
        for version in live:
            latest, card = fits.get(version.name, FailedFits()).latest, self._card(connection, version)
            failures = [latest] if latest else []
            failures += [
                BackgroundFailure.model_validate(each, from_attributes=True)
                for each in current
                if each.model in (version.name, SERVER)
            ]
            cards.append(card.model_copy(update={"failures": failures}) if failures else card)
        return cards

    def _card(self, connection: Connection, version: Version) -> Card:
        hooks = self._hooks_of(version.family)
        return hooks.name_users(connection, hooks.describe(connection, version.card))


def _check_still_stored(connection: Connection, version: Version) -> None:
    """Refuse a version that was deleted since it was looked up."""
    if model_versions.version(connection, version.name, version.number).artefact != version.artefact:
        raise model_versions.unknown_model(version.name)
