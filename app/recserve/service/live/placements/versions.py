"""The engines of the versions that experiments serve beside the live one."""

from contextlib import suppress
from dataclasses import replace

from recserve.errors import Damaged, NotFound
from recserve.recommender.model import RecommenderModel
from recserve.service.live.loading.engines import build_engine
from recserve.service.live.placements.saved import versions_under_test
from recserve.service.live.snapshot import Snapshot
from recserve.store.outage import Outage
from recserve.store.sql import model_versions
from recserve.store.sql.model_versions import Version
from recserve.store.store import Store


def with_tested_versions(snapshot: Snapshot, store: Store, live: Version) -> Snapshot:
    """With an engine for each version that its placements name, and no other. One that cannot be read is left out."""
    known, tested = {**snapshot.tested, live.number: snapshot.engine}, {}
    for number in versions_under_test(snapshot.placements):
        with suppress(Damaged, NotFound, Outage):
            tested[number] = known.get(number) or build_engine(
                load_version(store, live.name, number), snapshot.log, snapshot.catalogue
            )
    return replace(snapshot, tested=tested)


def missing_versions(snapshot: Snapshot) -> set[int]:
    return versions_under_test(snapshot.placements).keys() - snapshot.tested.keys()


def load_version(store: Store, name: str, number: int) -> RecommenderModel | None:
    with store.database.read() as connection:
        version = model_versions.version(connection, name, number)
    return store.load(version, RecommenderModel)
