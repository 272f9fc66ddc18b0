import pytest

from tests.dask_cluster import DaskCluster
from tests.servers import Server

PARTITION_ROWS = 2500


@pytest.fixture(scope="session")
def lake(tmp_path_factory):
    """The folder that servers may read."""
    return tmp_path_factory.mktemp("lake")


@pytest.fixture(scope="session")
def cluster():
    with DaskCluster() as running:
        yield running


@pytest.fixture(scope="session")
def clustered(cluster, lake, tmp_path_factory):
    settings = {"dask_scheduler": cluster.address, "data_locations": lake, "partition_rows": PARTITION_ROWS}
    with Server(tmp_path_factory.mktemp("models"), **settings) as running:
        yield running


@pytest.fixture
def remote(clustered, cluster):
    """A client of the server that fits on the cluster."""
    logged = len(clustered.log), len(cluster.log)
    yield clustered.http
    print(clustered.log[logged[0] :], cluster.log[logged[1] :])


@pytest.fixture(scope="session")
def alone(lake, tmp_path_factory):
    """A client of a server that reads sources without a cluster."""
    with Server(tmp_path_factory.mktemp("models"), data_locations=lake, partition_rows=PARTITION_ROWS) as running:
        yield running.http
