"""The `route_class` of every router."""

import inspect
from collections.abc import Callable, Coroutine, Sequence
from typing import Annotated, Any

import fastapi
from fastapi import Depends, Response, params
from fastapi.routing import APIRoute
from starlette.routing import Match
from starlette.types import Receive, Scope, Send

from recserve.api.auth.callers import Access
from recserve.api.dependencies import API_KEY, SERVER_KEY, RawBody, RequireKey, ValidatedBody
from recserve.api.request.context import RequestContext
from recserve.schemas.base import Request

_NO_MATCH: tuple[Match, Scope] = Match.NONE, {}


class Route(APIRoute):
    """A FastAPI route that is closed by default, and checks the key before it reads the body.

    Unless its `dependencies` name another key, such as `READ_KEY`, it needs an API key. If no `{name}` in its path
    confines it to one model, that must be a key from the settings, and not a scoped one.

    A parameter whose type is a `schemas.base.Request` is filled from the query string and from a body of any kind:
    JSON, a multipart form or a file. It becomes a dependency, so it is read after the key and the parameters before it.
    FastAPI's own body parameters are refused, since FastAPI reads those before it runs any dependency.
    """

    methods: set[str]

    def __init__(
        self, path: str, endpoint: Callable[..., Any], *, dependencies: Sequence[params.Depends] = (), **options: Any
    ) -> None:
        for name, kind in inspect.get_annotations(endpoint, eval_str=True).items():
            if name != "return" and inspect.isclass(kind) and issubclass(kind, Request):
                endpoint.__annotations__[name] = Annotated[kind, Depends(ValidatedBody(kind))]
        default = API_KEY if "{name}" in path else SERVER_KEY
        keys: list[Any] = [each for each in dependencies if isinstance(each.dependency, RequireKey)] or [default]
        super().__init__(
            path, endpoint, dependencies=keys + [each for each in dependencies if each not in keys], **options
        )
        if self.body_field or len(keys) > 1:
            raise TypeError(f"{path} must name one key at most, and its body must be a `schemas.base.Request`.")
        self.access: Access = keys[0].dependency.access
        self.operation_ids = dict.fromkeys(self.methods, self.unique_id)
        """For each method, the operation's id in the OpenAPI document and the metrics."""
        if "GET" in self.methods:
            by_url = self.unique_id if len(self.methods) == 1 else f"{self.unique_id}_by_url"
            self.operation_ids |= {"GET": by_url, "HEAD": by_url}
        bodies = (each.call for each in self.dependant.dependencies if isinstance(each.call, RawBody))
        self.schema = next((body.schema for body in bodies), None)
        """The fields that it takes, in the body or the query string."""
        self.is_direct = self._needs_no_solver() and options.get("max_body_size") is None and ":" not in path
        """Whether it calls its dependencies itself. Its path's parameters are then plain text."""
        if self.is_direct:
            self.app = self._call_in_order

    def matches(self, scope: Scope) -> tuple[Match, Scope]:
        # FastAPI rules a route out this quickly too, but not one of a subclass.
        return super().matches(scope) if self.path_regex.match(scope["path"]) else _NO_MATCH

    def get_route_handler(self) -> Callable[[fastapi.Request], Coroutine[Any, Any, Response]]:
        handler = super().get_route_handler()

        async def with_context(request: fastapi.Request) -> Response:
            with RequestContext(request.scope, request.receive) as context:
                return await handler(context)

        return with_context

    def _needs_no_solver(self) -> bool:
        """Whether it is async, returns a `Response`, and takes only the context and async dependencies of the context.

        FastAPI's dependency solver takes half as long as a small query, so the frequent routes are written this way.
        """
        signature, dependencies = inspect.signature(self.endpoint), self.dependant.dependencies
        return (
            inspect.iscoroutinefunction(self.endpoint)
            and signature.return_annotation is Response
            and signature.parameters.keys()
            <= {self.dependant.request_param_name, *(each.name for each in dependencies)}
            and all(_is_async_of_context(each.call) for each in dependencies)
        )

    async def _call_in_order(self, scope: Scope, receive: Receive, send: Send) -> None:
        """What FastAPI would do for a route that `_needs_no_solver`."""
        with RequestContext(scope, receive) as context:
            values: dict[Any, Any] = {self.dependant.request_param_name: context}
            for each in self.dependant.dependencies:
                values[each.name] = await each.call(context)  # type: ignore[misc]
            # Those of the decorator, such as the key, have no name.
            del values[None]
            response = await self.endpoint(**values)
        await response(scope, receive, send)


def _is_async_of_context(call: Any) -> bool:
    is_async = inspect.iscoroutinefunction(call) or inspect.iscoroutinefunction(type(call).__call__)
    return is_async and [each.annotation for each in inspect.signature(call).parameters.values()] == [RequestContext]
