"""The driver of k-means. Compare `families.kmeans.fit`, whose steps it follows."""

from recserve.distributed.kmeans.features import encode_source
from recserve.distributed.kmeans.lloyd import PartitionedLloyd
from recserve.distributed.source.table import Source
from recserve.families.base import Fitted
from recserve.families.kmeans.fit import Setup
from recserve.families.kmeans.report.picture import take_picture
from recserve.families.kmeans.solver.solve import Solution, initialize
from recserve.kernels.progress import Progress
from recserve.schemas.kmeans import KMeansFit


def fit_kmeans(source: Source, request: KMeansFit, progress: Progress) -> Fitted:
    """k and the first centroids are found in this process, on a sample. The passes over all rows run on the workers."""
    setup = Setup.of(source, request)
    encoding = progress.part(0, 0.15, "encoding")
    encoder, matrix = encode_source(source, request, setup.scale, setup.other_columns, encoding, setup.log_columns)
    start, iterating = initialize(matrix, request.k, request.seed, progress.part(0.15, 0.95), setup.init(encoder))
    lloyd = PartitionedLloyd(matrix, start.centroids, iterating.part(0, 0.2))
    lloyd.run(request.max_iter, setup.tolerance, iterating.part(0.2, 1))
    solution = Solution.of(lloyd, start.seeds, start.curve)
    picture = take_picture(encoder, matrix, solution.labels, solution.initial_centroids, solution.centroids)
    if request.k is None:
        source.note("k is chosen on a seeded, weighted sample if `source` has many rows; all are then fitted")
    progress.part(0.95, 1, "describing")
    return setup.finish(encoder, solution, matrix, picture)
