"""One request, as routes and their dependencies see it."""

import asyncio
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, Self, TypeVar

import fastapi
from starlette.types import Receive, Scope

from recserve.api import media
from recserve.api.auth.callers import Caller
from recserve.api.auth.restrictions import for_own_user
from recserve.api.request import fields
from recserve.api.request.bodies import BodyReader
from recserve.service.core import Service
from recserve.service.intake import Submission

Result = TypeVar("Result")

INLINE_BYTES = 32 << 10
"""A longer body would stall the event loop. A shorter one is parsed in less time than it takes to reach a thread."""

# After a long body, uvicorn reads from the socket again only when asked, so a disconnect takes a moment to show.
_HANGUP_SECONDS = 0.002


class RequestContext(fastapi.Request):
    """FastAPI's request, with our reader for its body and the service's thread pools.

    It owns the body's memory or file until `Route` leaves its `with` block. Its coroutines run on the event loop.
    """

    caller = Caller(frozenset())
    """Set by the route's key dependency."""
    _reader: BodyReader | None = None
    _submission: Submission | None = None
    _request: Any = None
    _parsed_json: asyncio.Semaphore | None = None

    def __init__(self, scope: Scope, receive: Receive) -> None:
        super().__init__(scope, receive)
        self.service: Service = scope["app"].state.service
        self.raw_headers: dict[bytes, bytes] = scope["recserve.headers"]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *failure: object) -> None:
        if self._reader:
            self._reader.close()
        if self._parsed_json:
            self._parsed_json.release()

    @property
    def name(self) -> str:
        """The name of the model in the path."""
        return self.scope["path_params"]["name"]

    def prefers(self, media_type: str) -> bool:
        """Whether the caller prefers this type of answer to JSON."""
        accept = self.raw_headers.get(b"accept", b"").decode("latin-1")
        return media_type in accept and media.preferred(accept, media_type)

    async def submission(self, folder: Path | None = None) -> Submission:
        """The query string and the body, not yet validated. The first call reads them, and may spool to `folder`."""
        if self._submission is None:
            scope, headers, limits = self.scope, self.raw_headers, self.service.settings
            schema, query = scope["route"].schema, scope["query_string"]
            has_body = int(headers.get(b"content-length", 0)) or b"transfer-encoding" in headers
            if scope["method"] in ("GET", "HEAD") and not has_body:
                self._submission = Submission(fields.from_query(query, schema, limits), size=len(query))
            else:
                self._reader = BodyReader(scope, self.receive, limits, self.app.state.body_budget)
                self._submission = await self._reader.read(schema, folder, from_token=self.caller.user is not None)
                if self.caller.models is not None:
                    self._submission.scoped = True
                    # The key may have been revoked, or the token's user erased, while the body was arriving.
                    await self.app.state.authenticator.identify(headers)
        return self._submission

    async def validated(self) -> Any:
        """The submission as an instance of the route's schema. With a token, it is about that token's user."""
        if self._request is None:
            submission, arguments = await self.submission(), (self.scope["route"].schema, self.service.settings)
            if submission.size <= INLINE_BYTES:
                request = submission.request(*arguments)
            else:
                if submission.filename is None:
                    await self.app.state.body_budget.parsed_json.acquire()
                    self._parsed_json = self.app.state.body_budget.parsed_json
                request = await self.compute(submission.request, *arguments)
            self._request = for_own_user(request, self.caller.user) if self.caller.user else request
        return self._request

    async def has_hung_up(self) -> bool:
        """Whether the caller is gone. Ask only once the body has been read."""
        try:
            async with asyncio.timeout(_HANGUP_SECONDS):
                return (await self.receive())["type"] == "http.disconnect"
        except TimeoutError:
            return False

    async def compute(self, work: Callable[..., Result], *arguments: Any) -> Result:
        """Run heavy work off the event loop, on one of as many threads as there are cores."""
        return await asyncio.get_running_loop().run_in_executor(self.service.compute, work, *arguments)

    async def look_up(self, work: Callable[..., Result], *arguments: Any) -> Result:
        """Wait for something that a query needs from the store, on threads that no write takes."""
        return await self.service.lookups.run(self.path_params.get("name"), partial(work, *arguments))

    async def parse(self, work: Callable[..., Result], *arguments: Any) -> Result:
        """Read an upload, on threads of which this model takes only its share."""
        return await self.service.parsing.run(self.name, partial(work, *arguments))

    async def change(self, work: Callable[..., Result], *arguments: Any, **options: Any) -> Result:
        """Run work that may wait long on this model. Each route of each model has its own share of the threads."""
        return await self.service.changes.run((self.method, self.scope["path"]), partial(work, *arguments, **options))
