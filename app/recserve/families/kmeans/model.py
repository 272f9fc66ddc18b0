"""A fitted k-means model."""

from dataclasses import dataclass
from functools import cached_property
from typing import TypedDict

import numpy as np

from recserve.data.features.encoder import Encoder
from recserve.data.table.base import Table
from recserve.data.vocabulary import Vocabulary
from recserve.errors import Invalid
from recserve.families.kmeans.report.descriptions import Description
from recserve.families.kmeans.report.picture import Picture
from recserve.families.kmeans.solver.choose_k import Curve
from recserve.families.kmeans.solver.points import Centroids, as_rows
from recserve.families.kmeans.solver.text import Topics
from recserve.families.panels import Bars, Lines, Panel

_MOST_BARS = 24


class Assignments(TypedDict):
    """A page of the fitted rows with their clusters. `total` counts the rows of all pages."""

    ids: list[str]
    clusters: np.ndarray
    total: int


@dataclass(frozen=True, eq=False)
class Profile:
    """The centroids for people to read: in the data's own units, and with only the terms that describe a cluster."""

    features: list[str]
    centroids: np.ndarray
    initial_centroids: np.ndarray
    sizes: np.ndarray
    descriptions: list[Description]


@dataclass(frozen=True, eq=False)
class KMeansModel:
    """Assigns new rows to clusters, and keeps the cluster of each fitted row. `topics` is None without text."""

    encoder: Encoder
    scaled_centroids: np.ndarray
    topics: Topics | None
    profile: Profile
    ids: Vocabulary
    clusters: np.ndarray
    """The cluster of each training row, in the smallest type that holds it."""
    picture: Picture
    curve: Curve | None

    def cluster(self, table: Table) -> tuple[np.ndarray, np.ndarray]:
        """Each row's nearest centroid, and its distance on the scaled features."""
        if self.topics is None:
            values = self.encoder.read(table, narrow=True)
            return self._centroids.nearest(values, lambda block: self.encoder.scaled(as_rows(block)))
        values, text = self.encoder.transform(table), self.encoder.read_text(table)
        return self.topics.nearest(values, text, self.scaled_centroids)

    def assignments(self, offset: int, limit: int, cluster: int | None = None) -> Assignments:
        if cluster is not None:
            if cluster >= (k := len(self.profile.sizes)):
                raise Invalid(f"`cluster` is {cluster}, but the clusters are numbered from 0 to {k - 1}.")
            members = np.flatnonzero(self.clusters == cluster)
            page = members[offset : offset + limit]
            return {"ids": self.ids.take(page), "clusters": self.clusters[page], "total": len(members)}
        rows = range(len(self.ids))[offset : offset + limit]
        return {"ids": self.ids.take(rows), "clusters": self.clusters[rows.start : rows.stop], "total": len(self.ids)}

    def plot(self) -> list[Panel]:
        sizes = self.profile.sizes
        largest = np.argsort(-sizes, kind="stable")[:_MOST_BARS]
        labels = [f"{cluster}: {self.profile.descriptions[cluster]['label']}" for cluster in largest]
        title = "Clusters" if len(largest) == len(sizes) else "Largest clusters"
        panels: list[Panel] = [*self.picture.panels(), Bars(title, "rows", labels, sizes[largest])]
        if self.curve is not None and len(self.curve.k) > 1:
            explained = 1 - self.curve.inertia / (self.curve.inertia[0] or 1)
            series = {"silhouette": self.curve.silhouette, "share of the spread explained": explained}
            lines = {name: (self.curve.k[1:], scores[1:]) for name, scores in series.items()}
            panels.append(Lines(f"Choosing k = {len(sizes)}", "k", "score", dict(lines)))
        return panels

    @cached_property
    def _centroids(self) -> Centroids:
        return Centroids(self.scaled_centroids)
