"""Where a fit's work is done: in this process, or on a Dask cluster."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from typing import Any

from recserve.distributed.executor import Executor
from recserve.distributed.fit import fit_source
from recserve.distributed.source.locations import permit
from recserve.errors import needing
from recserve.families.base import Family, Fitted
from recserve.kernels.pool import use_threads
from recserve.kernels.progress import Progress
from recserve.schemas.base import FitRequest, SourceRequest
from recserve.service.families import FAMILIES
from recserve.service.intake import Submission
from recserve.service.warming import warm_kernels
from recserve.settings import Limits, Settings
from recserve.store.files.serialization import to_state

_READING = 0.05


def fit_submission(family: Family, submission: Submission, settings: Settings, progress: Progress) -> Fitted:
    """With a cluster, a fit runs whole on one worker, unless it has a `source`, which is spread over all of them."""
    request = submission.request(family.request, settings)
    given = [name for name in family.request.model_fields if name in request.model_fields_set]
    given = [name for name in given if getattr(request, name) is not None]

    def marked(fitted: Fitted) -> Fitted:
        return replace(fitted, given=[name for name in given if name in fitted.params])

    if isinstance(request, SourceRequest) and request.source is not None:
        # Before connecting, so that a refusal does not depend on the cluster.
        permit(request.source, settings.data_locations)
        with _executor(settings, progress) as executor:
            return marked(fit_source(request, settings, executor, progress))
    if not settings.dask_scheduler:
        return marked(_fit_table(family, submission, request, settings, progress))
    # The worker parses the body again, since parsed rows take many times its memory.
    del request
    if submission.file:
        submission = replace(submission, body=submission.file.read_bytes(), file=None)
    with _executor(settings, progress) as executor:
        return marked(executor.run(_fit_sent_submission, family.name, submission, _limits(settings), progress=progress))


def fit_stored(family: Family, stored: Any, request: FitRequest, settings: Settings, progress: Progress) -> Fitted:
    """Fit what a family has read from the store."""
    if not settings.dask_scheduler:
        return family.fit(stored, request, progress.part(_READING, 1, "fitting"))
    with _executor(settings, progress) as executor:
        return executor.run(_fit_sent_snapshot, family.name, stored, request, _limits(settings), progress=progress)


def _fit_table(
    family: Family, submission: Submission, request: FitRequest, limits: Limits, progress: Progress
) -> Fitted:
    return family.fit(submission.table(request, limits, lazy=True), request, progress.part(_READING, 1, "fitting"))


def _limits(settings: Settings) -> Limits:
    """The limits alone: a worker has no use for the keys, nor for the store's address."""
    return Limits.model_construct(**{name: getattr(settings, name) for name in Limits.model_fields})


@contextmanager
def _executor(settings: Settings, progress: Progress) -> Iterator[Executor]:
    if not settings.dask_scheduler:
        yield Executor()
        return
    with needing("dask", Settings.variable("dask_scheduler")):
        from recserve.distributed.cluster.client import connect

    initializer = f"{__name__}:{prepare_worker.__name__}"
    with connect(settings.dask_scheduler, settings.dask_wait_seconds, initializer, progress) as executor:
        yield executor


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


def _fit_sent_snapshot(name: str, stored: Any, request: FitRequest, limits: Limits, progress: Progress) -> Fitted:
    return _as_stored(FAMILIES[name].fit(stored, request, _limited(progress, limits).part(_READING, 1, "fitting")))


def _limited(progress: Progress, limits: Limits) -> Progress:
    """The worker's own limit on memory counts, unless the server sets a lower one."""
    if limits.max_fit_memory and (not progress.memory or limits.max_fit_memory < progress.memory):
        return replace(progress, memory=limits.max_fit_memory, memory_setting=Limits.variable("max_fit_memory"))
    return progress


def _as_stored(fitted: Fitted) -> Fitted:
    """The model as its file will hold it, without all that it has cached."""
    return replace(fitted, model=to_state(fitted.model))
