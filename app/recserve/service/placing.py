"""Where a fit's work is done: in this process, or on a Dask cluster."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from typing import Any

from recserve.data.locations import permit
from recserve.data.sources import open_source
from recserve.errors import needing
from recserve.families.base import Family, Fitted
from recserve.kernels.crew import HERE, Crew
from recserve.kernels.pool import use_threads
from recserve.kernels.progress import Progress
from recserve.schemas.base import FitRequest, SourceRequest
from recserve.service.families import FAMILIES
from recserve.service.intake import Submission
from recserve.service.warming import warm_kernels
from recserve.settings import Limits, Settings
from recserve.store.state import to_state

_READING = 0.05


def fit_submission(family: Family, submission: Submission, settings: Settings, progress: Progress) -> Fitted:
    """A `source` is fitted from here, while the crew holds its rows. Anything else goes to one worker, unread."""
    if settings.dask_scheduler and submission.file:
        submission = replace(submission, body=submission.file.read_bytes(), file=None)
    if settings.dask_scheduler and not _may_name_a_source(submission):
        return _on_a_worker(family, submission, settings, progress)
    request = submission.request(family.request, settings)
    if isinstance(request, SourceRequest) and request.source is not None:
        return _fit_source(family, request, settings, progress)
    if settings.dask_scheduler:
        return _on_a_worker(family, submission, settings, progress)
    return _fit_table(family, submission, request, settings, progress)


def fit_kept(family: Family, kept: Any, request: FitRequest, settings: Settings, progress: Progress) -> Fitted:
    """Fit what a family has read from the store."""
    if not settings.dask_scheduler:
        return family.fit(kept, request, progress.part(_READING, 1, "fitting"))
    with _crew(settings, progress) as crew:
        return crew.run(_fit_sent_snapshot, family.name, kept, request, _limits(settings), progress=progress)


def _may_name_a_source(submission: Submission) -> bool:
    """Parsing a long JSON body only to find that it does not would double the time."""
    escaped = (b"\\u006", b"\\u007")
    in_body = submission.filename is None and any(text in submission.body for text in (b'"source"', *escaped))
    return in_body or "source" in submission.fields


def _fit_table(
    family: Family, submission: Submission, request: FitRequest, limits: Limits, progress: Progress
) -> Fitted:
    return family.fit(submission.table(request, limits, lazy=True), request, progress.part(_READING, 1, "fitting"))


def _fit_source(family: Family, request: SourceRequest, settings: Settings, progress: Progress) -> Fitted:
    assert request.source is not None
    # Before connecting, so that a refusal does not depend on the cluster.
    permit(request.source, settings.data_locations)
    with _crew(settings, progress) as crew:
        source = open_source(request, settings, crew, progress.part(0, _READING / 5, "listing files"))
        fitted = family.fit(source, request, progress.part(_READING / 5, 1, "reading"))
    return replace(fitted, data=fitted.data | source.facts)


def _on_a_worker(family: Family, submission: Submission, settings: Settings, progress: Progress) -> Fitted:
    with _crew(settings, progress) as crew:
        return crew.run(_fit_sent_submission, family.name, submission, _limits(settings), progress=progress)


def _limits(settings: Settings) -> Limits:
    """The limits alone: a worker has no use for the keys, nor for the store's address."""
    return Limits.model_construct(**{name: getattr(settings, name) for name in Limits.model_fields})


@contextmanager
def _crew(settings: Settings, progress: Progress) -> Iterator[Crew]:
    if not settings.dask_scheduler:
        yield HERE
        return
    with needing("dask", Settings.variable("dask_scheduler")):
        from recserve.cluster.crew import connect

    with connect(settings.dask_scheduler, settings.dask_wait_seconds, f"{__name__}:prepare_worker", progress) as crew:
        yield crew


# What follows runs on a worker.


@cache
def prepare_worker() -> None:
    own = Settings()
    use_threads(own.threads)
    if own.warm:
        warm_kernels()


def _fit_sent_submission(name: str, submission: Submission, limits: Limits, progress: Progress) -> Fitted:
    family, progress = FAMILIES[name], _limited(progress, limits)
    progress.part(0, _READING, "reading")
    return _as_stored(_fit_table(family, submission, submission.request(family.request, limits), limits, progress))


def _fit_sent_snapshot(name: str, kept: Any, request: FitRequest, limits: Limits, progress: Progress) -> Fitted:
    return _as_stored(FAMILIES[name].fit(kept, request, _limited(progress, limits).part(_READING, 1, "fitting")))


def _limited(progress: Progress, limits: Limits) -> Progress:
    """The worker's own limit on memory counts, unless the server sets a lower one."""
    if limits.max_fit_memory and (not progress.memory or limits.max_fit_memory < progress.memory):
        return replace(progress, memory=limits.max_fit_memory, memory_setting=Limits.variable("max_fit_memory"))
    return progress


def _as_stored(fitted: Fitted) -> Fitted:
    """The model as its file will hold it, without all that it has cached."""
    return replace(fitted, model=to_state(fitted.model))
