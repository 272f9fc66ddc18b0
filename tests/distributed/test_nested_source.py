import polars as pl

from tests.distributed.lakes import QUICK, write
from tests.servers import ok


def test_lfm_reads_the_items_of_a_list_of_structs(alone, lake, name):
    orders = pl.DataFrame({"user_id": ["ann", "bob"], "items": [[{"sku": "a"}, {"sku": "b"}], [{"sku": "b"}]]})
    source = write(lake / name, orders, files=1)
    data = ok(alone.put(f"/v1/lfm/{name}", json={"source": source} | QUICK))["data"]
    assert (data["pairs"], data["columns"]["item"]) == (3, "items.sku")
