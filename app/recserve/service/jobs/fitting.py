"""One fit, from the stored request to an artefact on disk. This runs in the child process."""

import time
from dataclasses import dataclass
from functools import cache

import orjson

from recserve.kernels.progress import Progress
from recserve.schemas.models import Card
from recserve.service.families import FAMILIES
from recserve.service.hooks import StatefulFamily
from recserve.service.intake import Submission
from recserve.service.jobs.executor import fit_stored, fit_submission
from recserve.settings import Settings
from recserve.store.files.artefacts import Artefact
from recserve.store.sql.model_versions import UNFITTED
from recserve.store.sql.queue import now
from recserve.store.store import Store


@dataclass(frozen=True)
class FitTask:
    """What the child process needs for one fit. `key` names the model file that it is to write."""

    name: str
    family: str
    submission: Submission
    key: str


@cache
def _store(settings: Settings) -> Store:
    return Store.of(settings)


def run_fit(task: FitTask, settings: Settings, progress: Progress) -> tuple[Card, Artefact]:
    """Fit and write the model file. The card's `version` and `live` are set at the commit.

    The card has `promoted` if the family chooses whether its versions go live.
    """
    started, family = time.perf_counter(), FAMILIES[task.family]
    working = progress.part(0.0, 0.97, "reading")
    stateful = family if isinstance(family, StatefulFamily) else None
    if stateful:
        request = task.submission.request(family.request, settings)
        source = stateful.read(_store(settings), task.name)
        fitted = fit_stored(stateful, source, request, settings, working)
    else:
        fitted = fit_submission(family, task.submission, settings, working)
    progress.part(0.97, 1.0, "storing")
    artefact = _store(settings).artefacts.write(task.key, fitted.model)
    card = {
        "name": task.name,
        "family": task.family,
        "version": UNFITTED,
        "live": False,
        "created_at": now(),
        "fit_seconds": round(time.perf_counter() - started, 3),
        "summary": fitted.summary,
        "params": fitted.params,
        "data": fitted.data,
        "metrics": fitted.metrics,
    }
    if stateful:
        card["promoted"] = stateful.promotes(source, request, fitted)
    else:
        card["given"] = fitted.given
    # The round trip turns NumPy values into plain ones, so the first answer equals every later one.
    return Card.model_validate(orjson.loads(orjson.dumps(card, option=orjson.OPT_SERIALIZE_NUMPY))), artefact
