"""A recommender as the store holds it at one moment. The server opens it, and so does the process that fits."""

from dataclasses import dataclass

from recserve.errors import Damaged
from recserve.recommender.model import RecommenderModel
from recserve.recommender.state.attributes.schema import Schema
from recserve.recommender.state.catalogue import Catalogue
from recserve.schemas.recommender_data import RecommenderSettings
from recserve.service.live.events.journal import Journal
from recserve.service.live.events.log import Log
from recserve.store.events import logs, recommenders
from recserve.store.events.blocks import Block
from recserve.store.sql import model_versions
from recserve.store.sql.model_versions import Version
from recserve.store.store import Store

FAMILY_NAME = "recommender"


@dataclass(frozen=True)
class StoredState:
    header: recommenders.Header
    settings: RecommenderSettings
    log: Log
    catalogue: Catalogue
    version: Version
    model: RecommenderModel | None
    """The live version's. None before the first fit, and if it is damaged."""
    damage: Damaged | None
    journal: Journal

    @classmethod
    def read(cls, store: Store, name: str) -> "StoredState":
        with store.database.read() as connection:
            version = model_versions.live_version(connection, name)
            model_versions.check_family(name, version.family, FAMILY_NAME)
            header = recommenders.header(connection, name)
            stored_items = recommenders.read_items(connection, header.key)
            blocks = logs.read_from(connection, header.key, 0)[::-1]
        items = Catalogue().configured(*catalogue_settings(header)).updated(stored_items)
        log = Log(capacity=header.events + header.events // 2)
        journal = Journal(header.key, header.revision + 1)
        while blocks:
            start, layout, payload = blocks.pop()
            block = Block.parse(layout, payload)
            log.place(block, items.find(block.texts["item"]))["position"] += start
            journal.found(start, len(block))
        log.publish()
        model, damage = load_model(store, version)
        if damage and store.was_replaced(version):
            return cls.read(store, name)
        return cls(header, RecommenderSettings(**header.settings), log, items, version, model, damage, journal)


def catalogue_settings(header: recommenders.Header) -> tuple[Schema, bool]:
    """The stored schema, and whether only posted items are listed."""
    return Schema(header.roles, header.settings.get("schema") or {}), header.settings.get("catalogue_only", False)


def load_model(store: Store, version: Version) -> tuple[RecommenderModel | None, Damaged | None]:
    try:
        return store.load(version, RecommenderModel), None
    except Damaged as error:
        return None, Damaged(error.detail)
