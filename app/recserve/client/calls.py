"""The kinds of method. Each decorator turns one definition into a blocking method and an awaitable one.

The overloads of `__get__` are what tells an editor that `Client` gives `T` and `AsyncClient` a coroutine of `T`.
"""

import functools
import inspect
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator
from typing import Any, Concatenate, Generic, ParamSpec, TypeAlias, TypeVar, overload

from recserve.client import jobs
from recserve.client.transport import streams
from recserve.client.transport.modes import Async, Mode, Sync
from recserve.client.transport.requests import Request
from recserve.client.transport.session import Session
from recserve.client.transport.streams import Source, Target
from recserve.schemas.models import Job

P = ParamSpec("P")
T = TypeVar("T")
Result = TypeVar("Result", covariant=True)
Written = TypeVar("Written", covariant=True)
Other = TypeVar("Other", covariant=True)
Awaited: TypeAlias = Coroutine[Any, Any, T]
Notes: TypeAlias = list[str]


class Caller(Generic[Mode]):
    """Something with methods that call the server."""

    _session: Session[Mode]


class _Bound:
    def __init__(self, definition: Callable[..., Any], caller: Caller[Any]) -> None:
        self._session, self._define = caller._session, definition.__get__(caller)
        self.__doc__ = definition.__doc__

    @property
    def __signature__(self) -> inspect.Signature:
        return inspect.signature(self._define).replace(return_annotation=inspect.Signature.empty)


class Query(_Bound, Generic[P, Result, Written]):
    """A bound `query` method."""

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> Result:
        return self._session.mode.run(self._session.call(self._define(*args, **kwargs)))

    def to_csv(self, target: Target, /, *args: P.args, **kwargs: P.kwargs) -> Written:
        """Make the same call, and write its answer as CSV to a path or a binary file. Returns its `notes`."""
        return self._session.mode.run(streams.save(self._session, self._define(*args, **kwargs), target))


class Listing(Query[P, Result, Written], Generic[P, Result, Written, Other]):
    """A bound `listing` method."""

    def pages(self, *args: P.args, **kwargs: P.kwargs) -> Other:
        """Make the same call, and go on through its pages of `n` items for as long as they are read."""
        return self._session.mode.iterate(streams.follow_pages(self._session, self._define(*args, **kwargs)))


class Export(_Bound, Generic[P, Result, Written]):
    """A bound `export` method."""

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> Result:
        return self._session.mode.iterate(self._define(*args, **kwargs).entries(self._session))

    def to_csv(self, target: Target, /, *args: P.args, **kwargs: P.kwargs) -> Written:
        """Write the same entries as CSV to a path or a binary file."""
        return self._session.mode.run(streams.write(self._define(*args, **kwargs).csv(self._session), target))


class Fit(_Bound, Generic[P, Result, Other]):
    """A bound `fitting` method."""

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> Result:
        title = self._define.__self__.name
        return self._session.mode.run(jobs.fit(self._session, self._define(*args, **kwargs), title))

    def start(self, *args: P.args, **kwargs: P.kwargs) -> Other:
        """Send the same fit, and return its job without waiting."""
        return self._session.mode.run(jobs.start(self._session, self._define(*args, **kwargs)))


class _Method:
    def __init__(self, definition: Callable[..., Any]) -> None:
        self.definition, self.__doc__ = definition, definition.__doc__

    def _bind(self, kind: Callable[..., Any], caller: Caller[Any] | None) -> Any:
        return self.definition if caller is None else kind(self.definition, caller)


def _plain(definition: Callable[..., Any], caller: Caller[Any]) -> Callable[..., Any]:
    @functools.wraps(definition.__get__(caller))
    def method(*args: Any, **kwargs: Any) -> Any:
        work = definition(caller, *args, **kwargs)
        return caller._session.mode.run(caller._session.call(work) if isinstance(work, Request) else work)

    return method


class call(_Method, Generic[P, T]):
    """One request, or a coroutine that makes several."""

    def __init__(self, definition: Callable[Concatenate[Any, P], Request[T] | Awaited[T]]) -> None:
        super().__init__(definition)

    @overload
    def __get__(self, caller: Caller[Sync], owner: type) -> Callable[P, T]: ...
    @overload
    def __get__(self, caller: Caller[Async], owner: type) -> Callable[P, Awaited[T]]: ...
    def __get__(self, caller: Any, owner: type) -> Any:
        return self._bind(_plain, caller)


class query(_Method, Generic[P, T]):
    """A request whose answer also comes as CSV."""

    def __init__(self, definition: Callable[Concatenate[Any, P], Request[T]]) -> None:
        super().__init__(definition)

    @overload
    def __get__(self, caller: Caller[Sync], owner: type) -> Query[P, T, Notes]: ...
    @overload
    def __get__(self, caller: Caller[Async], owner: type) -> Query[P, Awaited[T], Awaited[Notes]]: ...
    def __get__(self, caller: Any, owner: type) -> Any:
        return self._bind(Query, caller)


class listing(_Method, Generic[P, T]):
    """A query whose answer has a `next` page."""

    def __init__(self, definition: Callable[Concatenate[Any, P], Request[T]]) -> None:
        super().__init__(definition)

    @overload
    def __get__(self, caller: Caller[Sync], owner: type) -> Listing[P, T, Notes, Iterator[T]]: ...
    @overload
    def __get__(
        self, caller: Caller[Async], owner: type
    ) -> Listing[P, Awaited[T], Awaited[Notes], AsyncIterator[T]]: ...
    def __get__(self, caller: Any, owner: type) -> Any:
        return self._bind(Listing, caller)


class export(_Method, Generic[P, T]):
    """Any number of entries, fetched as they are read."""

    def __init__(self, definition: Callable[Concatenate[Any, P], Source[T]]) -> None:
        super().__init__(definition)

    @overload
    def __get__(self, caller: Caller[Sync], owner: type) -> Export[P, Iterator[T], None]: ...
    @overload
    def __get__(self, caller: Caller[Async], owner: type) -> Export[P, AsyncIterator[T], Awaited[None]]: ...
    def __get__(self, caller: Any, owner: type) -> Any:
        return self._bind(Export, caller)


class fitting(_Method, Generic[P, T]):
    """A request that runs as a job."""

    def __init__(self, definition: Callable[Concatenate[Any, P], Request[T]]) -> None:
        super().__init__(definition)

    @overload
    def __get__(self, caller: Caller[Sync], owner: type) -> Fit[P, T, Job]: ...
    @overload
    def __get__(self, caller: Caller[Async], owner: type) -> Fit[P, Awaited[T], Awaited[Job]]: ...
    def __get__(self, caller: Any, owner: type) -> Any:
        return self._bind(Fit, caller)
