import random

from recserve.data.numbering import Numbering


def test_ids_keep_the_number_of_their_first_appearance():
    draw, numbering, seen = random.Random(0), Numbering(), []
    for size in (0, 1, 5, 50, 50):
        ids = [str(draw.randrange(60)) for _ in range(size)]
        assert numbering.find(ids).tolist() == [seen.index(id) if id in seen else -1 for id in ids]
        seen = list(dict.fromkeys(seen + ids))
        assert numbering.add(ids).tolist() == list(map(seen.index, ids)) == list(map(numbering.get, ids))
        assert (numbering.ids, len(numbering)) == (seen, len(seen))
    assert numbering.get("unknown") == -1
