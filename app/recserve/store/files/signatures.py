"""Which databases use a bucket's files. A copy of a database names the same files, and must not delete them.

Every server rewrites its database's signature, a small file in the bucket, all the while it runs. A snapshot of a
database has the same content and ids, so the signature's name also says where it is reached and when it was started.
"""

from collections.abc import Mapping
from dataclasses import astuple, dataclass, field

FOLDER = "databases"
RENEWAL_SECONDS = 15

# A signature this old has missed two renewals.
_LEASE_SECONDS = 3 * RENEWAL_SECONDS
# The first release names only the origin, and renews every ten minutes.
_ORIGIN_ONLY_LEASE_SECONDS = 1800
# How far the clocks of the database and the bucket may differ.
_SKEW_SECONDS = 10


@dataclass(frozen=True)
class Signature:
    """Identifies one running database, as opposed to its copies."""

    origin: str
    """PostgreSQL's ids of the cluster and the database. A dump gets new ones, and a physical copy keeps them."""
    address: str
    """A hash of the hosts and ports in the URL."""
    started: int
    """When PostgreSQL was started, in Unix microseconds."""

    @property
    def name(self) -> str:
        return f"{FOLDER}/{'.'.join(map(str, astuple(self)))}"


@dataclass
class Sharing:
    """What the signatures in a bucket mean to one database."""

    others: dict[str, float] = field(default_factory=dict)
    """The signatures of other databases, and when each was last renewed."""
    obsolete: list[str] = field(default_factory=list)
    """This database's own, from before a restart or a change of URL."""
    undecided: bool = False
    """True if a signature may be this database's from before a restart, or a copy's. Only a copy will renew it."""

    @classmethod
    def seen_by(cls, own: Signature, renewed: Mapping[str, float], now: float) -> "Sharing":
        sharing = cls()
        for name, at in renewed.items():
            origin, address, started = [*name.removeprefix(f"{FOLDER}/").split("."), None, None][:3]
            lapsed = at < now - (_LEASE_SECONDS if address else _ORIGIN_ONLY_LEASE_SECONDS)
            same_process = origin == own.origin and started == str(own.started)
            same_place = (origin, address) == (own.origin, own.address)
            before_restart = same_place and not same_process and at < own.started / 1e6 + _SKEW_SECONDS
            if not (same_process or before_restart or (origin == own.origin and not address and lapsed)):
                sharing.others[name] = at
            elif lapsed and name != own.name:
                sharing.obsolete.append(name)
            else:
                sharing.undecided |= before_restart
        return sharing

    def protects(self, written: float) -> bool:
        """Whether another database may name a file that was written then: it was still in use at the time."""
        return any(written < at + _LEASE_SECONDS for at in self.others.values())
