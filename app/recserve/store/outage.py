"""Temporary failures of the database or the bucket. Callers see them as a 503."""

from recserve.errors import Unavailable


class Outage(Unavailable):
    """The database or the bucket cannot be reached."""


class Refused(Outage):
    """The bucket is reachable, but denies the request. Queries go on as in any outage, but fits give up sooner."""

    code = "bucket_refused"
