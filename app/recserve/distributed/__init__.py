"""Everything that knows Dask or partitions.

`executor` is the interface for running functions on partitions, and `cluster` implements it with Dask. `source` reads
partitioned Parquet. `lfm` and `kmeans` fit such a source by applying their family's own steps to each partition.
"""
