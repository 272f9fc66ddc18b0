"""The failure that passes by itself. Callers see it as any other 503."""

from recserve.errors import Unavailable


class Outage(Unavailable):
    """The database or the bucket cannot be reached."""


class Refused(Outage):
    """The bucket answers, but will not do it. Queries go on as in any outage, but work does not wait long for it."""

    code = "bucket_refused"
