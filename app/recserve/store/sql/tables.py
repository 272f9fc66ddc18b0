"""The database's tables. A change here needs a migration in migrations/versions.

Where a column has a `key`, the code uses that in place of the name under which it is stored.
"""

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    Float,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    String,
    Table,
    Text,
    TypeDecorator,
    text,
)

metadata = MetaData()


class Key(TypeDecorator[str]):
    """Text that is looked up by what a caller sent. PostgreSQL refuses a NUL, where it should find nothing."""

    impl, cache_ok = String, True

    def process_bind_param(self, value: str | None, dialect: object) -> str | None:
        return value and value.replace("\0", "?")


# One row. A bucket keeps this database's files under its id.
installation = Table("installation", metadata, Column("id", String(32), primary_key=True))

models = Table(
    "models",
    metadata,
    Column("name", Key(64), primary_key=True),
    Column("family", String(32), nullable=False),
    Column("live_version", Integer),
    Column("last_version", Integer, nullable=False),
    # Of fits for which no caller was waiting: how many ever failed, and the latest failure since the last version.
    Column("failed_fits", BigInteger, nullable=False, server_default="0"),
    Column("fit_failure", JSON(none_as_null=True)),
)

versions = Table(
    "versions",
    metadata,
    Column("name", Key(64), ForeignKey("models.name"), primary_key=True),
    Column("version", Integer, primary_key=True),
    Column("artefact", String(32), nullable=False, unique=True),
    Column("sha256", String(64), nullable=False),
    Column("size", BigInteger, nullable=False),
    Column("card", JSON, nullable=False),
    # Highest for the version that was live most recently; null for one that never was.
    Column("turn", Integer, key="live_order"),
)

jobs = Table(
    "jobs",
    metadata,
    Column("number", Integer, primary_key=True),
    Column("id", Key(32), nullable=False, unique=True),
    Column("name", Key(64), nullable=False),
    Column("family", String(32), nullable=False),
    Column("state", String(16), nullable=False, index=True),
    Column("created_at", Text, nullable=False),
    Column("submission", JSON(none_as_null=True)),
    # Nobody waits on a connection for a detached job, so it outlives a restart.
    Column("detached", Boolean, nullable=False),
    # A version was activated after it was queued: the version is stored, but does not go live.
    Column("outranked", Boolean, nullable=False, key="superseded"),
    Column("attempts", Integer, nullable=False),
    Column("result", JSON(none_as_null=True)),
    Column("error", JSON(none_as_null=True)),
    # The instance ids of the process where a caller waits, and of the one that runs the job.
    Column("waiter", Integer),
    Column("runner", Integer),
    # The key that the running attempt writes to. No other attempt can commit.
    Column("artefact", String(32)),
    Column("progress", Float),
    Column("stage", Text),
)

recommenders = Table(
    "recommenders",
    metadata,
    Column("name", Key(64), ForeignKey("models.name"), primary_key=True),
    # The tables below refer to this, and not to the name, so a deleted recommender's rows can go a few at a time.
    Column("key", BigInteger, nullable=False, unique=True),
    Column("settings", JSON, nullable=False),
    # For each attribute that is written as a list in one text, its separator.
    Column("separators", JSON, nullable=False),
    # How its tables of events wrote dates and numbers.
    Column("conventions", JSON, nullable=False, server_default="{}"),
    # Every attribute that was ever posted, with its inferred role. Those that the user declared are in `settings`.
    Column("roles", JSON, nullable=False, server_default="{}"),
    Column("events", BigInteger, nullable=False),
    # One sequence for all changes. An event's position is the revision that it made.
    Column("revision", BigInteger, nullable=False),
    Column("fitted_revision", BigInteger, nullable=False),
    # The Unix time of the first change that no fit has seen, if there is one.
    Column("changed_at", Float, nullable=False, server_default="0"),
    # After a rollback, automatic refits wait for an explicit fit.
    Column("paused", Boolean, nullable=False),
    # How many edits there have been, and how many events were answered as already stored.
    Column("edits", BigInteger, nullable=False, server_default="0"),
    Column("duplicates", BigInteger, nullable=False, server_default="0"),
    # The Unix time at which `keep_days` next has events to delete.
    Column("expires_at", Float, nullable=False, server_default="1e18"),
    # The latest revision of any item, and of any placement.
    Column("items_revision", BigInteger, nullable=False, server_default="0"),
    Column("placements_revision", BigInteger, nullable=False, server_default="0"),
)

event_blocks = Table(
    "event_blocks",
    metadata,
    Column("id", BigInteger().with_variant(Integer, "sqlite"), primary_key=True),
    Column("layout", Integer, nullable=False),
    Column("payload", LargeBinary, nullable=False),
)

event_log = Table(
    "event_log",
    metadata,
    Column("recommender", BigInteger, primary_key=True),
    Column("start", BigInteger, primary_key=True),
    Column("block", BigInteger, nullable=False),
    sqlite_with_rowid=False,
)

# How each table of events was read, so that the same table with a role corrected is recognised.
imports = Table(
    "imports",
    metadata,
    Column("recommender", BigInteger, primary_key=True),
    Column("digest", BigInteger, primary_key=True),
    Column("import_id", BigInteger, primary_key=True),
    Column("roles", JSON, nullable=False),
    Index("ix_imports_import_id", "recommender", "import_id"),
    sqlite_with_rowid=False,
)

IS_REMOVED = text("status >= 3")
"""Of an item that is deleted or forgotten. A query uses the index of those only if it spells this alike."""

# Callers' text is kept as UTF-8 bytes, since PostgreSQL's text cannot hold every character.
items = Table(
    "items",
    metadata,
    Column("recommender", BigInteger, primary_key=True),
    Column("number", Integer, primary_key=True),
    Column("id", LargeBinary, nullable=False),
    Column("status", Integer, nullable=False),
    Column("attributes", LargeBinary, nullable=False),
    Column("revision", BigInteger, nullable=False, server_default="0"),
    Index("ix_items_revision", "recommender", "revision"),
    Index("ix_items_removed", "recommender", "status", sqlite_where=IS_REMOVED, postgresql_where=IS_REMOVED),
    sqlite_with_rowid=False,
)

edits = Table(
    "edits",
    metadata,
    Column("recommender", BigInteger, primary_key=True),
    Column("number", BigInteger, primary_key=True),
    Column("spans", LargeBinary, nullable=False),
    Column("person", BigInteger),
    Column("heir", BigInteger, key="merged_into"),
)

placements = Table(
    "placements",
    metadata,
    Column("recommender", BigInteger, primary_key=True),
    Column("name", LargeBinary, primary_key=True),
    Column("document", LargeBinary, nullable=False),
)

# store/events/served.py explains the next three. `person` is a hash of the user's id, and `placement` one of its name.
served_lists = Table(
    "served_lists",
    metadata,
    Column("recommender", BigInteger, primary_key=True),
    Column("person", BigInteger, primary_key=True),
    Column("placement", Integer, primary_key=True),
    Column("arm", Integer, primary_key=True),
    Column("origin", Integer, primary_key=True),
    Column("day", Integer, primary_key=True),
    Column("lists", BigInteger, nullable=False),
    Index("ix_served_lists_day", "recommender", "day"),
    sqlite_with_rowid=False,
)

served_totals = Table(
    "served_totals",
    metadata,
    Column("recommender", BigInteger, primary_key=True),
    Column("span", Integer, primary_key=True),
    Column("day", Integer, primary_key=True),
    Column("placement", Integer, primary_key=True),
    Column("arm", Integer, primary_key=True),
    Column("counts", LargeBinary, nullable=False),
)

shown_items = Table(
    "shown_items",
    metadata,
    Column("recommender", BigInteger, primary_key=True),
    Column("span", Integer, primary_key=True),
    Column("day", Integer, primary_key=True),
    Column("placement", Integer, primary_key=True),
    Column("name", LargeBinary, nullable=False),
    # Bit i, counted from the lowest of the first byte, is set if item i was shown.
    Column("bitmap", LargeBinary, nullable=False),
)

scoped_keys = Table(
    "scoped_keys",
    metadata,
    Column("id", Key(32), primary_key=True),
    # The SHA-256 of the key, which is not stored itself.
    Column("digest", LargeBinary, nullable=False, unique=True),
    # The place of its rate limit in the memory that workers share.
    Column("slot", Integer, nullable=False),
    Column("created", Float, nullable=False),
    Column("description", JSON, nullable=False),
)

# A row for each user who may have a token. `person` is a hash of their id, and `id` is random.
token_secrets = Table(
    "token_secrets",
    metadata,
    Column("recommender", BigInteger, primary_key=True),
    Column("person", BigInteger, primary_key=True),
    Column("id", BigInteger, nullable=False, unique=True),
    Column("secret", LargeBinary, nullable=False),
    Column("expires", BigInteger, nullable=False),
)
