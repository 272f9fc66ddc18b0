"""Sending a request: the connection, the key, and retries."""

import os
import ssl
from collections.abc import AsyncGenerator, Mapping
from contextlib import aclosing, nullcontext
from itertools import count
from typing import Any, Generic, Literal, TypeVar

import httpx

from recserve.client.progress import Report
from recserve.client.tables.uploads import is_small
from recserve.client.transport import failures
from recserve.client.transport.modes import Mode
from recserve.client.transport.requests import Request
from recserve.errors import Invalid, RecserveError

T = TypeVar("T")

LOCAL_URL = "http://127.0.0.1:8000"
_CONNECT_SECONDS = 10
_SILENCE_SECONDS = 300
# An import answers only once it is stored. This is far slower than any that works.
_SLOWEST_BYTES_A_SECOND = 100_000
# The server lets an erasure wait this long for a backup to end.
_ERASURE_SECONDS = 600

Timeout = float | Literal["auto"] | None


def chosen_timeout(timeout: Timeout) -> Timeout:
    """The environment's, unless one was given."""
    if timeout != "auto" or not (text := os.environ.get("RECSERVE_TIMEOUT", "").strip()):
        return timeout
    if not text.isdecimal() or not int(text):
        raise Invalid(f"RECSERVE_TIMEOUT is {text!r}. Give a whole number of seconds above 0.")
    return int(text)


def _limits(seconds: float | None) -> httpx.Timeout:
    return httpx.Timeout(seconds, connect=min(seconds or _CONNECT_SECONDS, _CONNECT_SECONDS))


def _automatic_seconds(request: httpx.Request) -> float:
    reading = int(request.headers.get("content-length", 0)) // _SLOWEST_BYTES_A_SECOND
    return _SILENCE_SECONDS + reading + (_ERASURE_SECONDS if request.method == "DELETE" else 0)


def connection_options(url: str | None, api_key: str | None) -> dict[str, Any]:
    """What httpx needs to know, with the environment filling in what is not given."""
    base = _base_url(url or os.environ.get("RECSERVE_URL") or LOCAL_URL)
    key = (os.environ.get("RECSERVE_API_KEY", "") if api_key is None else api_key).strip()
    if not key.isprintable():
        raise Invalid("The key holds a line break or another control character. Give one key.")
    options = {
        "base_url": base,
        "headers": {"authorization": f"Bearer {key}".encode()} if key else {},
        # A proxy in the environment cannot reach this machine's own server.
        "trust_env": base.scheme == "https" or base.host not in ("localhost", "127.0.0.1", "::1"),
    }
    if base.scheme == "http":
        # Loading the certificates takes longer than most calls. This context trusts none, and is never used.
        options["verify"] = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    return options


def _base_url(url: str) -> httpx.URL:
    try:
        base = httpx.URL(url if "://" in url else f"http://{url}")
        if base.scheme in ("http", "https") and base.host and 0 <= (base.port or 0) < 2**16:
            return base
    except httpx.InvalidURL:
        pass
    raise Invalid(f"{url!r} is not a server's URL. One looks like {LOCAL_URL}.")


class Session(Generic[Mode]):
    """Sends requests through one httpx client, with retries. It never changes, so threads may share it."""

    def __init__(self, mode: Mode, timeout: Timeout, retries: int, progress: bool | Report) -> None:
        self.mode, self._timeout, self.retries, self.progress = mode, timeout, retries, progress
        self.url = str(mode.http.base_url.copy_with(userinfo=b"")).removesuffix("/")

    async def call(self, request: Request[T], *, retries: int | None = None) -> T:
        return self.answer(request, await self.send(request, retries=retries))

    def answer(self, request: Request[T], response: httpx.Response) -> T:
        try:
            return request.read(response.content)
        except ValueError as error:
            raise failures.unexpected_answer(response) from error

    async def stream(
        self, request: Request[Any], accept: str, headers: httpx.Headers | None = None
    ) -> AsyncGenerator[bytes, None]:
        """The answer in pieces, as it arrives. Its headers are added to `headers`."""
        response = await self.send(request, {"accept": accept}, stream=True)
        try:
            if not response.headers.get("content-type", "").startswith(accept):
                raise failures.unexpected_answer(response)
            if headers is not None:
                headers.update(response.headers)
            async with aclosing(self.mode.chunks(response)) as chunks:
                async for chunk in chunks:
                    yield chunk
        except httpx.RequestError as failure:
            raise failures.transport_error(failure, self.url) from failure
        finally:
            await self.mode.close(response)

    async def send(
        self,
        request: Request[Any],
        headers: Mapping[str, str] | None = None,
        *,
        stream: bool = False,
        retries: int | None = None,
        report: Report | None = None,
    ) -> httpx.Response:
        """A successful response, or else the typed error of the last attempt."""
        if is_small(request.fields.get("data")):
            built, file = request.build(self.mode.http, report)
        else:
            built, file = await self.mode.compute(lambda: request.build(self.mode.http, report))
        with file or nullcontext():
            built.headers.update(headers)
            limit = _automatic_seconds(built) if self._timeout == "auto" else self._timeout
            built.extensions["timeout"] = _limits(limit).as_dict()
            for attempt in count():
                response, error = await self._attempt(built, stream)
                if error is None:
                    break
                may_retry = attempt < (self.retries if retries is None else retries)
                seconds = failures.retry_delay(attempt, response)
                if seconds is None or not (may_retry and failures.may_resend(error, response, request.repeatable)):
                    raise error
                await self.mode.sleep(seconds)
        assert response is not None
        return response

    async def _attempt(self, built: httpx.Request, stream: bool) -> tuple[httpx.Response | None, RecserveError | None]:
        try:
            response = await self.mode.send(built, stream)
            if response.is_success:
                return response, None
            return response, failures.error_from_answer(
                response, b"".join([each async for each in self.mode.chunks(response)])
            )
        except httpx.RequestError as failure:
            error = failures.transport_error(failure, self.url)
            error.__cause__ = failure
            return None, error
