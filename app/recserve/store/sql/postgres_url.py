"""From `RECSERVE_DATABASE_URL` to the options of a connection, and whether that connection can serve a replica."""

import re
import secrets
from typing import Any

import psycopg
from sqlalchemy import make_url
from sqlalchemy.dialects.postgresql.psycopg import PGDialect_psycopg

from recserve.errors import Conflict

_DEFAULTS = {"connect_timeout": 5, "keepalives_idle": 5, "keepalives_interval": 2, "tcp_user_timeout": 15_000}
_HOST_LIST = re.compile(r"(.*?://(?:[^@/?]*@)?)([^@/?]*,[^@/?]*)([/?].*)?")
_HOST_AND_PORT = re.compile(r"\[?(.+?)\]?(?::(\d+))?(?:,|$)")
_PROBE_SECONDS = 5


def connection_options(url: str) -> dict[str, Any]:
    """As psycopg takes them. SQLAlchemy reads the URL, except for a list of hosts, which it cannot."""
    places = {}
    if listed := _HOST_LIST.fullmatch(url):
        hosts, ports = zip(*_HOST_AND_PORT.findall(listed[2]), strict=True)
        url, places = listed[1] + (listed[3] or ""), {"host": ",".join(hosts), "port": ",".join(ports)}
    options = _DEFAULTS | PGDialect_psycopg().create_connect_args(make_url(url))[1] | places
    if "," in options.get("host", ""):
        # Otherwise the first that answers is taken, even if it is a standby.
        options.setdefault("target_session_attrs", "read-write")
    return options | {"client_encoding": "utf8"}


def check_connection(options: dict[str, Any]) -> None:
    """Refuse a database that cannot hold every text, and a pooler that shares a session among its clients."""
    with psycopg.connect(**options, autocommit=True) as listener:
        if (encoding := listener.info.parameter_status("server_encoding")) != "UTF8":
            raise Conflict(
                f"The database in RECSERVE_DATABASE_URL has the encoding {encoding}, and recserve needs UTF-8. "
                "Make one with CREATE DATABASE name ENCODING 'UTF8' TEMPLATE template0. "
                "`recserve backup` and `recserve restore` move a store into it."
            )
        # Behind such a pooler an idle client has no session, and so is never notified.
        channel = f"probe_{secrets.token_hex(8)}"
        listener.execute(f"LISTEN {channel}")
        with psycopg.connect(**options, autocommit=True) as sender:
            sender.execute(f"NOTIFY {channel}")
        notified = list(listener.notifies(timeout=_PROBE_SECONDS, stop_after=1))
        listener.execute(f"UNLISTEN {channel}")
    if not notified:
        raise Conflict(
            "RECSERVE_DATABASE_URL leads through a pooler in transaction or statement mode, which loses the "
            "notifications and locks that replicas rely on. Connect to PostgreSQL directly, or use session mode "
            "(pool_mode = session in PgBouncer)."
        )
