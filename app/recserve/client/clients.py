"""The two clients, and the calls that are about no one model."""

from typing import Any, Self, Unpack
from urllib.parse import quote

from recserve.client import fields, jobs
from recserve.client.arguments import Id, Table
from recserve.client.calls import Caller, call
from recserve.client.families import KMeans, Knn, Lfm, Tfidf
from recserve.client.model import Model
from recserve.client.progress import Report, reporting
from recserve.client.recommender import Recommender
from recserve.client.transport.failures import Unreachable
from recserve.client.transport.modes import Async, Mode, Sync
from recserve.client.transport.requests import Request, nothing, parse
from recserve.client.transport.session import Session, Timeout, chosen_timeout, connection_options
from recserve.errors import Unavailable
from recserve.schemas.credentials import CreatedKey, ErasedUser, Key, Keys, Scope
from recserve.schemas.models import Card, Cards, Job, Jobs, Status
from recserve.schemas.tables import TableReport


def _id(job: Job | str) -> str:
    return job.id if isinstance(job, Job) else job


class _BaseClient(Caller[Mode]):
    _mode: type[Mode]

    def __init__(
        self,
        url: str | None = None,
        api_key: str | None = None,
        *,
        timeout: Timeout = "auto",
        retries: int = 3,
        progress: bool | Report = True,
        **httpx_options: Any,
    ) -> None:
        """Nothing is sent until the first call.

        Args:
            url: By default RECSERVE_URL, or else the local server.
            api_key: By default RECSERVE_API_KEY.
            timeout: The most seconds to wait for the server's next byte, or None for no limit. By default
                RECSERVE_TIMEOUT, or else five minutes, and longer for a large upload or an erasure.
            retries: How often a failed request is sent again, where that is safe.
            progress: Whether a fit draws a bar on a terminal, or a function that takes its share done and its stage.
            httpx_options: For httpx's client, such as `verify` or `proxy`.
        """
        options, timeout = connection_options(url, api_key), chosen_timeout(timeout)
        headers = options["headers"] | dict(httpx_options.get("headers", {}))
        mode = self._mode(**options | httpx_options | {"headers": headers})
        self._session = Session(mode, timeout, retries, progress)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {self.url}>"

    @property
    def url(self) -> str:
        return self._session.url

    def knn(self, name: str) -> Knn[Mode]:
        """A model that classifies, regresses or searches by the nearest rows of a table."""
        return Knn(self._session, name)

    def kmeans(self, name: str) -> KMeans[Mode]:
        """A model that groups rows or texts into clusters."""
        return KMeans(self._session, name)

    def tfidf(self, name: str) -> Tfidf[Mode]:
        """A model that finds keywords, and searches documents."""
        return Tfidf(self._session, name)

    def lfm(self, name: str) -> Lfm[Mode]:
        """A model that recommends items and predicts ratings."""
        return Lfm(self._session, name)

    def recommender(self, name: str) -> Recommender[Mode]:
        """A live recommender, which keeps events and items."""
        return Recommender(self._session, name)

    def model(self, name: str) -> Model[Mode]:
        """A model of any family, for its card, versions and picture."""
        return Model(self._session, name)

    @call
    def models(self) -> Request[list[Card]]:
        """The card of each model's live version."""
        return Request("GET", "/v1/models", lambda body: parse(Cards)(body).models)

    @call
    def inspect(self, data: Table, **options: Unpack[fields.TableRequest]) -> Request[TableReport]:
        """How a table would be read: its columns, their types and their roles. Nothing is stored."""
        return Request("POST", "/v1/tables/inspect", parse(TableReport), {**options, "data": data})

    @call
    def job(self, job: Job | str, *, wait: float | None = None) -> Request[Job]:
        """A job's state and progress: now, or once it has ended if that takes under `wait` seconds."""
        return jobs.job_request(_id(job)).with_fields(wait=wait)

    @call
    def cancel(self, job: Job | str) -> Request[Job]:
        """Cancel a job. One that has already ended stays as it is."""
        return jobs.job_request(_id(job), "DELETE")

    @call
    async def wait(self, job: Job | str) -> Card:
        """Wait for a job, and return its card or raise its error. Interrupting this leaves the job running."""
        current = await self._session.call(jobs.job_request(_id(job)))
        with reporting(self._session.progress, current.model) as report:
            return await jobs.follow(self._session, current, report)

    @call
    def jobs(self) -> Request[list[Job]]:
        """The recent jobs, newest first."""
        return Request("GET", "/v1/jobs", lambda body: parse(Jobs)(body).jobs)

    @call
    def create_key(
        self, scope: Scope, models: str, *, label: str | None = None, max_requests_per_second: float | None = None
    ) -> Request[CreatedKey]:
        """Make a key for one model, or for those with a prefix such as `acme-*`. Its `key` is given only this once."""
        sent = {"scope": scope, "models": models, "label": label, "max_requests_per_second": max_requests_per_second}
        return Request("POST", "/v1/keys", parse(CreatedKey), sent, repeatable=False)

    @call
    def keys(self) -> Request[list[Key]]:
        """The scoped keys, oldest first, without their secrets."""
        return Request("GET", "/v1/keys", lambda body: parse(Keys)(body).keys)

    @call
    def revoke_key(self, id: str) -> Request[None]:
        """Revoke a scoped key, and end the tokens that it made."""
        return Request("DELETE", f"/v1/keys/{quote(id, safe='')}", nothing, repeatable=False)

    @call
    def erase_user(self, user: Id) -> Request[ErasedUser]:
        """Erase a user from every recommender, and learn which other models hold the id."""
        return Request("DELETE", "/v1/users", parse(ErasedUser), {"user": user})

    @call
    async def alive(self) -> bool:
        """Whether the server answers."""
        return await self._probe("/health")

    @call
    async def ready(self) -> bool:
        """Whether the server answers, and has finished starting."""
        return await self._probe("/ready")

    @call
    def metrics(self) -> Request[str]:
        """The server's metrics, in Prometheus' text format."""
        return Request("GET", "/metrics", bytes.decode)

    async def _probe(self, path: str) -> bool:
        try:
            await self._session.call(Request("GET", path, parse(Status)), retries=0)
        except (Unreachable, Unavailable):
            return False
        return True


class Client(_BaseClient[Sync]):
    """A recserve server, as in `Client(url).lfm("movies").fit("ratings.csv")`. Threads may share one."""

    _mode = Sync

    def close(self) -> None:
        self._session.mode.http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *failure: object) -> None:
        self.close()


class AsyncClient(_BaseClient[Async]):
    """`Client` for asyncio: each call is awaited, and each export is read with `async for`."""

    _mode = Async

    async def aclose(self) -> None:
        await self._session.mode.http.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *failure: object) -> None:
        await self.aclose()
