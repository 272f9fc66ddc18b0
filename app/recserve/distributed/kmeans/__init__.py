"""k-means on a partitioned source. The centroids are those that an upload of the same rows gives, to rounding."""
