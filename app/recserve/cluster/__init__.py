"""A Dask cluster as the crew of a fit. Only this package imports Dask."""
