"""From a failed exchange to a typed error, and whether to try again."""

import random
import time
from contextlib import suppress
from email.utils import parsedate_to_datetime

import httpx

from recserve.errors import RecserveError
from recserve.schemas.problems import Problem, from_problem

_NEVER_SENT = (httpx.ConnectError, httpx.ConnectTimeout)
_GATEWAY_STATUSES = (502, 503, 504)
_LONGEST_BACKOFF, _LONGEST_RETRY_AFTER = 5, 60


class Unreachable(RecserveError):
    """No answer came from recserve. Unless `code` is `unreachable`, the request may have been carried out."""

    code = "unreachable"


def transport_error(failure: httpx.RequestError, url: str) -> Unreachable:
    reason = str(failure).removesuffix(".") or type(failure).__name__
    if isinstance(failure, _NEVER_SENT):
        return Unreachable(f"No server answers at {url} ({reason}).")
    if isinstance(failure, httpx.TimeoutException):
        return Unreachable(f"{url} did not answer within the client's `timeout`.", "timeout")
    return Unreachable(f"The connection to {url} broke before the answer was complete ({reason}).", "disconnected")


def unexpected_answer(response: httpx.Response) -> Unreachable:
    url = response.request.url.copy_with(query=None, userinfo=b"")
    answer = f"{response.status_code} {response.reason_phrase}".strip()
    return Unreachable(f"{url} answered {answer}, but not as recserve does. Check the URL and any proxy.", "bad_answer")


def error_from_answer(response: httpx.Response, body: bytes) -> RecserveError:
    try:
        return from_problem(Problem.model_validate_json(body))
    except ValueError:
        return unexpected_answer(response)


def may_resend(error: RecserveError, response: httpx.Response | None, repeatable: bool) -> bool:
    """A request that was refused or never left can always go again; one whose fate is unknown, only if `repeatable`."""
    if response is None:
        return error.code == "unreachable" or (repeatable and error.code == "disconnected")
    if isinstance(error, Unreachable) and response.status_code in _GATEWAY_STATUSES:
        return repeatable
    return response.status_code in (429, 503)


def retry_delay(attempt: int, response: httpx.Response | None) -> float | None:
    """The seconds to wait before the next attempt, or None if the server asks for too long a wait."""
    # The jitter keeps clients that failed together from coming back together.
    backoff = min(0.1 * 2 ** min(attempt, 10), _LONGEST_BACKOFF) * random.uniform(1, 1.25)
    asked = _retry_after(response.headers.get("retry-after", "")) if response else 0
    return None if asked > _LONGEST_RETRY_AFTER else asked + backoff


def _retry_after(header: str) -> float:
    with suppress(ValueError):
        return max(0, int(header) if header.isdigit() else parsedate_to_datetime(header).timestamp() - time.time())
    return 0
