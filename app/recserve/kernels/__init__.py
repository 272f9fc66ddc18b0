"""What every family computes with: compiled kernels, the thread pool, progress and top-k."""

from recserve.kernels.cache import prepare_cache

# Before any kernel's module is imported, since it reads the cache's place and the processor's features then.
prepare_cache()
