import pytest

from recserve.client.tables.batches import batches


@pytest.mark.parametrize(("column", "given"), [("InvoiceNo", None), ("order_id", None), ("bill", "bill")])
@pytest.mark.parametrize(("size", "lengths"), [(1, [1, 3, 1, 1]), (2, [4, 2]), (9, [6])])
def test_a_batch_runs_on_to_the_end_of_its_last_order(column, given, size, lengths):
    rows = [{column: order, "sku": at} for at, order in enumerate([1, 2, 2, "", 3, 4])]
    cut = list(batches(iter(rows), size, given))
    assert list(map(len, cut)) == lengths
    assert [row for batch in cut for row in batch] == rows


def test_rows_without_orders_are_cut_at_the_size():
    assert list(map(len, batches(({"item": at, "basket": None} for at in range(5)), 2, None))) == [2, 2, 1]
