"""What every model has, whatever its family."""

from collections.abc import Mapping
from typing import Any

from recserve.client.calls import Caller, call
from recserve.client.transport.modes import Mode
from recserve.client.transport.requests import Answer, Request, nothing, parse
from recserve.client.transport.session import Session
from recserve.schemas.models import Card, Versions, check_name


class Model(Caller[Mode]):
    """A model by its name. Making one sends nothing, and the model need not exist yet."""

    _collection = "models"

    def __init__(self, session: Session[Mode], name: str) -> None:
        # The name goes into a path, where a slash would reach another route.
        check_name(name)
        self._session, self.name = session, name
        self._path, self._model_path = f"/v1/{self._collection}/{name}", f"/v1/models/{name}"

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name} at {self._session.url}>"

    def _get(self, path: str, answer: type[Answer], fields: Mapping[str, Any], **more: Any) -> Request[Answer]:
        return Request("GET", self._path + path, parse(answer), {**fields, **more})

    def _post(self, path: str, answer: type[Answer], fields: Mapping[str, Any], **more: Any) -> Request[Answer]:
        """Queries are posted, which keeps users' ids out of URLs and sets no limit on their length."""
        return Request("POST", self._path + path, parse(answer), {**fields, **more})

    def _put(self, answer: type[Answer], fields: Mapping[str, Any], **more: Any) -> Request[Answer]:
        return Request("PUT", self._path, parse(answer), {**fields, **more}, repeatable=False)

    @call
    def card(self) -> Request[Card]:
        """What the live version was fitted on, with which parameters, and how well it does."""
        return Request("GET", self._model_path, parse(Card))

    @call
    def versions(self) -> Request[list[Card]]:
        """The card of each stored version, newest first."""
        return Request("GET", f"{self._model_path}/versions", lambda body: parse(Versions)(body).versions)

    @call
    def activate(self, version: int) -> Request[Card]:
        """Make a stored version the live one."""
        return Request("POST", f"{self._model_path}/activate", parse(Card), {"version": version}, repeatable=False)

    @call
    def plot(self, *, columns: int | None = None) -> Request[str]:
        """A picture of the fit, as SVG. With `columns=1`, its charts stand below each other."""
        return Request("GET", f"{self._model_path}/plot", bytes.decode, {"columns": columns})

    @call
    def delete_version(self, version: int) -> Request[None]:
        """Delete a version that is not live."""
        return Request("DELETE", f"{self._model_path}/versions/{version:d}", nothing, repeatable=False)

    @call
    def delete(self, *, purge: bool = False) -> Request[None]:
        """Delete the model with all its versions. A recommender that has events needs `purge`."""
        return Request("DELETE", self._model_path, nothing, {"purge": purge}, repeatable=False)
