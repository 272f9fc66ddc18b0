"""Fit a request that has a `source`."""

from collections.abc import Callable
from dataclasses import replace

from recserve.distributed.executor import Executor
from recserve.distributed.kmeans.fit import fit_kmeans
from recserve.distributed.lfm.fit import fit_lfm
from recserve.distributed.source.table import open_source
from recserve.families.base import Fitted
from recserve.kernels.progress import Progress
from recserve.schemas.base import SourceRequest
from recserve.schemas.kmeans import KMeansFit
from recserve.schemas.lfm import LfmFit
from recserve.settings import Settings

_DRIVERS: dict[type[SourceRequest], Callable[..., Fitted]] = {LfmFit: fit_lfm, KMeansFit: fit_kmeans}


def fit_source(request: SourceRequest, settings: Settings, executor: Executor, progress: Progress) -> Fitted:
    """The driver runs in this process, while the executor's workers read and hold the rows."""
    source = open_source(request, settings, executor, progress.part(0, 0.01, "listing files"))
    fitted = _DRIVERS[type(request)](source, request, progress.part(0.01, 1, "reading"))
    return replace(fitted, data={**fitted.data, **source.card_data})
