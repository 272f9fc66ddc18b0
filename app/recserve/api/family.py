"""The routes of a model family: one fit, and queries of a line or two each."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from pydantic import BaseModel
from starlette.responses import Response

from recserve.api.auth import Access
from recserve.api.fits import PREFER, receive_fit, run_fit
from recserve.api.operations import Routes
from recserve.api.queries import Query, Size, live_model
from recserve.api.request.context import Call
from recserve.api.response.tabular import Layout, RequestLayout
from recserve.families.base import Family
from recserve.schemas.base import Request
from recserve.schemas.models import Card, Job

Method = TypeVar("Method", bound=Callable[..., dict[str, Any]])


@dataclass
class FamilyRoutes(Routes):
    family: Family
    example_name: str

    @property
    def prefix(self) -> str:
        return f"/v1/{self.family.name}/{{name}}"

    def fit(self, description: str, example: dict[str, Any]) -> None:
        @self.add(
            "PUT",
            self.prefix,
            {200: Card, 201: Card, 202: Job},
            id=f"{self.family.name}_fit",
            description=description,
            request=self.family.request,
            example={"name": self.example_name} | example,
            headers=PREFER,
        )
        async def handler(call: Call) -> Response:
            return await run_fit(call, self.family.name, await receive_fit(call, self.family.request))

    def query(
        self,
        methods: str,
        path: str,
        request: type[Request],
        answer: type[BaseModel],
        *,
        example: dict[str, Any] | None = None,
        access: Access = Access.ADMIN,
        layout: Layout | RequestLayout | None = None,
        size: Size | None = None,
    ) -> Callable[[Method], Method]:
        """Declare `method(model, request)`, or `method(model, request, table)` if the request has `data`.

        `methods` is "GET", "POST" or "GET POST". The method returns the answer without `version` and `ids`, as a dict
        that may hold NumPy values; one entry may be an iterator of lists, which is streamed as one list.
        `layout` lays the answer out for CSV. `size(model, request)` counts the values in the answer, for each row if
        there is a table; without it, a table's answer counts `n` or `k` values a row.
        """

        def declare(method: Method) -> Method:
            query = Query(f"{self.family.name}_{method.__name__}", request, method, layout, size)
            verbs = methods.split()

            async def handler(call: Call) -> Response:
                return await self.respond(call, query)

            for verb in verbs:
                self.add(
                    verb,
                    self.prefix + path,
                    {200: answer},
                    id=query.id if verb == verbs[-1] else f"{query.id}_by_url",
                    description=method.__doc__,
                    request=request,
                    access=access,
                    example={"name": self.example_name} | (example or {}),
                    media=query.media,
                )(handler)
            return method

        return declare

    async def respond(self, call: Call, query: Query) -> Response:
        live = await live_model(call, self.family.name)
        return await query.answer(call, live, await call.submission(query.schema))
