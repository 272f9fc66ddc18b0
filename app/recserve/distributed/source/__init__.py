"""A request's `source`: where it may point, and its Parquet files as one partitioned table."""
