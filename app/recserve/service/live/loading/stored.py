"""Reading a whole recommender from the store. The server does so to open it, and the fitting process to fit it."""

from dataclasses import dataclass

from sqlalchemy import Connection

from recserve.errors import Damaged
from recserve.recommender.model import RecommenderModel
from recserve.recommender.state.attributes.schema import Schema
from recserve.recommender.state.catalogue import Catalogue
from recserve.schemas.live.recommender_data import RecommenderSettings
from recserve.service.live.events.log import EventLog
from recserve.service.live.loading import checkpoints
from recserve.service.live.placements.saved import Placement, read_placements
from recserve.store.events import logs, recommenders
from recserve.store.sql import model_versions
from recserve.store.sql.model_versions import Version
from recserve.store.store import Store

FAMILY_NAME = "recommender"


@dataclass(frozen=True)
class StoredState:
    """A recommender as one transaction saw it. It is sent to Dask workers, so it must hold no lock and no store."""

    header: recommenders.Header
    settings: RecommenderSettings
    log: EventLog
    catalogue: Catalogue
    version: Version
    model: RecommenderModel | None
    """The live version's. None before the first fit, and if it is damaged."""
    damage: Damaged | None
    block_sizes: dict[int, int]
    """How many events each stored block has, by its first position."""
    placements: dict[str, Placement]

    @classmethod
    def read(cls, store: Store, name: str) -> "StoredState":
        with store.database.read() as connection:
            _, earlier = _header(connection, name)
        items = Catalogue().configured(stored_schema(earlier), False)
        # Part by part, since the dicts of all items would take several times the catalogue's memory, and fragment it.
        for part in recommenders.scan_items(store.database, earlier.key):
            items = items.updated(part)
        with store.database.read() as connection:
            version, header = _header(connection, name)
            if header.key != earlier.key:
                return cls.read(store, name)
            changed = recommenders.read_items(connection, header.key, earlier.revision)
            placements = read_placements(connection, header.key)
            log, last = checkpoints.restore(store, connection, header)
            stored_blocks = logs.read_from(connection, header.key, last)[::-1]
        settings = RecommenderSettings(**header.settings)
        items = items.configured(stored_schema(header), settings.catalogue_only).updated(changed)
        # Each payload is dropped once it is read, so that the events are not in memory twice.
        block_sizes = log.load((stored_blocks.pop() for _ in range(len(stored_blocks))), items.ids, last)
        model, damage = load_model(store, version)
        if damage and store.was_replaced(version):
            return cls.read(store, name)
        return cls(header, settings, log, items, version, model, damage, block_sizes, placements)


def _header(connection: Connection, name: str) -> tuple[Version, recommenders.Header]:
    """With its live version."""
    version = model_versions.live_version(connection, name)
    model_versions.check_family(name, version.family, FAMILY_NAME)
    return version, recommenders.header(connection, name)


def stored_schema(header: recommenders.Header) -> Schema:
    return Schema(header.roles, header.settings.get("schema") or {})


def load_model(store: Store, version: Version) -> tuple[RecommenderModel | None, Damaged | None]:
    try:
        return store.load(version, RecommenderModel), None
    except Damaged as error:
        return None, Damaged(error.detail)
