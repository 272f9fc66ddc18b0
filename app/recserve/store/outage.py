"""The failure that passes by itself. Callers see it as any other 503."""

from recserve.errors import Unavailable


class Outage(Unavailable):
    """The database or the bucket cannot be reached."""
