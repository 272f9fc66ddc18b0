"""The Python client. Besides the clients, these names are for annotations, such as `Lfm[Sync]`."""

from recserve.client.clients import AsyncClient, Client
from recserve.client.families import KMeans, Knn, Lfm, Tfidf
from recserve.client.model import Model
from recserve.client.recommender import Recommender
from recserve.client.transport.failures import Unreachable
from recserve.client.transport.modes import Async, Sync

__all__ = [
    "Async",
    "AsyncClient",
    "Client",
    "KMeans",
    "Knn",
    "Lfm",
    "Model",
    "Recommender",
    "Sync",
    "Tfidf",
    "Unreachable",
]
