"""One fit, from the stored request to an artefact on disk. This runs in the child process."""

import time
from dataclasses import dataclass
from functools import cache

import orjson

from recserve.kernels.progress import Progress
from recserve.service.families import FAMILIES
from recserve.service.hooks import Card, StatefulFamily
from recserve.service.intake import Submission
from recserve.service.jobs.executor import fit_kept, fit_submission
from recserve.settings import Settings
from recserve.store.sql.queue import now
from recserve.store.store import Store


@dataclass(frozen=True)
class Task:
    name: str
    family: str
    submission: Submission
    key: str


@cache
def _store(settings: Settings) -> Store:
    return Store.of(settings)


def run_fit(task: Task, settings: Settings, progress: Progress) -> Card:
    """The card has `promoted` if the family chooses whether its versions go live."""
    started, family = time.perf_counter(), FAMILIES[task.family]
    working = progress.part(0.0, 0.97, "reading")
    kept = family if isinstance(family, StatefulFamily) else None
    if kept:
        request = task.submission.request(family.request, settings)
        source = kept.read(_store(settings), task.name)
        fitted = fit_kept(kept, source, request, settings, working)
    else:
        fitted = fit_submission(family, task.submission, settings, working)
    progress.part(0.97, 1.0, "storing")
    _store(settings).artefacts.write(task.key, fitted.model)
    card = {
        "created_at": now(),
        "fit_seconds": round(time.perf_counter() - started, 3),
        "summary": fitted.summary,
        "params": fitted.params,
        "data": fitted.data,
        "metrics": fitted.metrics,
    }
    if kept:
        card["promoted"] = kept.promotes(source, request, fitted)
    # The round trip turns NumPy values into plain ones, so the first answer equals every later one.
    return orjson.loads(orjson.dumps(card, option=orjson.OPT_SERIALIZE_NUMPY))
