"""Errors as they travel: RFC 9457 problem documents."""

from http import HTTPStatus

from pydantic import Field

from recserve import errors
from recserve.schemas.base import BaseSchema

STATUSES: dict[type[errors.RecserveError], int] = {
    errors.Unauthorized: 401,
    errors.Forbidden: 403,
    errors.NotFound: 404,
    errors.Conflict: 409,
    errors.Cancelled: 409,
    errors.AlreadyExists: 412,
    errors.TooLarge: 413,
    errors.Unreadable: 415,
    errors.Invalid: 422,
    errors.RateLimited: 429,
    errors.RecserveError: 500,
    errors.Damaged: 500,
    errors.Unavailable: 503,
    errors.DiskFull: 507,
}
_LONGEST_DETAIL = 2000


class Problem(BaseSchema):
    """An error, as an RFC 9457 problem document."""

    status: int
    title: str
    detail: str = Field(description="What was wrong, where, and what to do.")
    code: str = Field(description="A stable name for the cause.")


def to_problem(error: errors.RecserveError, status: int | None = None) -> Problem:
    status = status or next(STATUSES[kind] for kind in type(error).__mro__ if kind in STATUSES)
    # A detail quotes the user's input, which may be huge or hold half a surrogate pair.
    detail = error.detail.encode(errors="replace").decode()
    if len(detail) > _LONGEST_DETAIL:
        detail = f"{detail[: _LONGEST_DETAIL // 2]} … {detail[-_LONGEST_DETAIL // 2 :]}"
    return Problem(status=status, title=HTTPStatus(status).phrase, detail=detail, code=error.code)


def from_problem(problem: Problem) -> errors.RecserveError:
    kinds = [kind for kind, status in STATUSES.items() if status == problem.status] or [errors.RecserveError]
    kind = next((kind for kind in kinds if kind.code == problem.code), kinds[0])
    return kind(problem.detail, problem.code)
