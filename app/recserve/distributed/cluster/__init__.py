"""The executor that runs on a Dask cluster. Only this package imports Dask, which is optional."""
