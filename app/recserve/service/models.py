"""Changes to which versions exist and which is live: the catalogue first, then memory, then files."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from sqlalchemy import Connection

from recserve.errors import Cancelled, Conflict, Damaged
from recserve.schemas.problems import to_problem
from recserve.service.failures import SERVER, Failure, Failures
from recserve.service.hooks import Card, LifecycleHooks
from recserve.service.registry import Registry
from recserve.store.files.artefacts import Artefact
from recserve.store.sql import model_versions, queue
from recserve.store.sql.model_versions import Version
from recserve.store.store import Store

_NO_KEEPER = LifecycleHooks()


def deleted(name: str) -> Cancelled:
    return Cancelled(f"The fit was cancelled, because {name!r} was deleted.")


class Models:
    """Any thread may call it. A change takes its family's locks, then the registry's `changing`, then a transaction."""

    def __init__(
        self,
        store: Store,
        registry: Registry,
        failures: Failures,
        keep_versions: int,
        keepers: Mapping[str, LifecycleHooks],
    ) -> None:
        self._store, self._registry, self._keep, self._keepers = store, registry, keep_versions, keepers
        self._failures = failures

    def cards(self) -> list[Card]:
        with self._store.database.read() as connection:
            return self._cards(connection, model_versions.live_versions(connection))

    def card(self, name: str) -> Card:
        with self._store.database.read() as connection:
            return self._cards(connection, [model_versions.live_version(connection, name)])[0]

    def health(self) -> dict[str, tuple[str, int]]:
        """For each model, when its live version was made, and how many of its fits failed in the background."""
        with self._store.database.read() as connection:
            live, failed = model_versions.live_versions(connection), model_versions.failed_fits(connection)
        return {each.name: (each.card["created_at"], failed.get(each.name, (0,))[0]) for each in live}

    def versions(self, name: str) -> list[Card]:
        with self._store.database.read() as connection:
            return [self._card(connection, version) for version in model_versions.versions_of(connection, name)]

    def commit(self, job: queue.Job, card: Card, artefact: Artefact, model: Any) -> tuple[Card, list[Version]]:
        """Make a finished fit a version and end its job, in one transaction. Also returns the versions pruned."""
        keeper, wanted = self._keeper(job.family), card.get("promoted", True)
        with self._switching(keeper if wanted else _NO_KEEPER, job.name, model) as serve:
            with self._store.database.write() as connection:
                current = queue.find(connection, job.id)
                ours = current is not None and current.artefact == artefact.key
                if current and ours and current.state == "succeeded":
                    # This is the second try at a commit whose answer was lost.
                    return current.result, []
                if current is None or not ours or current.state != "running":
                    raise Cancelled("The fit was cancelled.")
                live = wanted and not current.superseded
                card = card | {"promoted": live} if "promoted" in card else card
                version = model_versions.add_version(connection, job.name, job.family, artefact, card, live=live)
                pruned = model_versions.prune(connection, job.name, self._keep, spare=version.number)
                keeper.fitted(connection, current, version)
                card = keeper.describe(connection, version.card)
                queue.finish(connection, job.id, "succeeded", result=card)
                card = keeper.name_users(connection, card)
            if live:
                serve(version)
        return card, pruned

    def activate(self, name: str, number: int) -> Card:
        with self._store.database.read() as connection:
            version = model_versions.version(connection, name, number)
        keeper = self._keeper(version.family)
        try:
            model = self._registry.load(version)
        except Damaged:
            with self._store.database.read() as connection:
                _check_kept(connection, version)
            raise
        with self._switching(keeper, name, model) as serve:
            version = replace(version, card=version.card | {"live": True})
            with self._store.database.write(urgent=True) as connection:
                _check_kept(connection, version)
                model_versions.set_live(connection, name, number)
                queue.supersede(connection, name)
                keeper.activated(connection, name)
                card = self._card(connection, version)
            serve(version)
        return card

    def delete_version(self, name: str, number: int) -> None:
        with self._registry.change_lock, self._store.database.write(urgent=True) as connection:
            version = model_versions.version(connection, name, number)
            if version.card["live"]:
                raise Conflict(f"Version {number} of {name!r} is live. Activate another one first.", "version_is_live")
            model_versions.delete_versions(connection, [version])
        self._store.remove_versions([version])

    def delete(self, name: str, purge: bool) -> list[queue.Job]:
        """Delete every version and cancel the name's fits, which are returned."""
        with self._store.database.read() as connection:
            family = model_versions.family_of(connection, name)
        keeper = self._keeper(family)
        with keeper.deleting(name), self._registry.change_lock:
            with self._store.database.write(urgent=True) as connection:
                held_by = model_versions.family_of(connection, name)
                if self._keeper(held_by) is not keeper:
                    raise Conflict(f"{name!r} was made anew while it was being deleted. Send the request again.")
                keeper.deleted(connection, name, purge)
                fits = queue.unfinished(connection, name)
                for job in fits:
                    queue.finish(connection, job.id, "cancelled", error=to_problem(deleted(name)))
                queue.forget_results(connection, name)
                first_fit_pending = fits and held_by is None
                doomed = [] if first_fit_pending else model_versions.delete_model(connection, name)
            self._registry.drop(name)
            self._store.remove_versions(doomed)
        return fits

    @contextmanager
    def _switching(self, keeper: LifecycleHooks, name: str, model: Any) -> Iterator[Callable[[Version], None]]:
        """Take the locks for a change of the live version. The function given serves `model` as that version."""
        with keeper.switching(name, model) as hand_over, self._registry.change_lock:

            def serve(version: Version) -> None:
                if hand_over:
                    self._registry.forget_version(name)
                    hand_over(version)
                else:
                    self._registry.put(version, model)

            yield serve

    def _keeper(self, family: str | None) -> LifecycleHooks:
        return self._keepers.get(family or "", _NO_KEEPER)

    def _cards(self, connection: Connection, live: list[Version]) -> list[Card]:
        """Each with the `failures` that concern it now, if there are any."""
        fits, cards = model_versions.failed_fits(connection), []
        # The database has just answered, so its outage is over.
        current = [each for each in self._failures.all() if each.current and each.code != "database_down"]
        for version in live:
            count, latest = fits.get(version.name, (0, None))
            failures = [{"task": "fit", "count": count} | latest] if latest else []
            failures += [_shown(each) for each in current if each.model in (version.name, SERVER)]
            cards.append(self._card(connection, version) | ({"failures": failures} if failures else {}))
        return cards

    def _card(self, connection: Connection, version: Version) -> Card:
        keeper = self._keeper(version.family)
        return keeper.name_users(connection, keeper.describe(connection, version.card))


def _shown(failure: Failure) -> dict[str, Any]:
    return {name: getattr(failure, name) for name in ("task", "count", "at", "code", "detail")}


def _check_kept(connection: Connection, version: Version) -> None:
    """Refuse a version that was deleted since it was looked up."""
    if model_versions.version(connection, version.name, version.number).artefact != version.artefact:
        raise model_versions.unknown_model(version.name)
