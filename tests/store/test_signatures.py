import pytest

from recserve.store.files.signatures import Sharing, Signature

STARTED, YEAR = 10**9, 365 * 86_400
OWN = Signature("7-1", "here", STARTED * 10**6)


@pytest.mark.parametrize(
    ("name", "renewed", "now", "meaning"),
    [
        pytest.param(f"7-1.pooler.{OWN.started}", 95, 100, "ours", id="another address of this database"),
        pytest.param(f"7-1.pooler.{OWN.started}", 5, 100, "obsolete", id="an address no longer in use"),
        pytest.param("7-1.here.5", -5, 10, "undecided", id="just restarted"),
        pytest.param("7-1.here.5", -5, 100, "obsolete", id="restarted"),
        pytest.param("7-1.here.5", 30, YEAR, "other", id="the original, under the same host name"),
        pytest.param("7-1.there.5", -500, YEAR, "other", id="the original, stopped before it was copied"),
        pytest.param("8-1.here.5", -500, YEAR, "other", id="the source of a dump"),
        pytest.param("7-1", 0, 700, "other", id="the first release, perhaps still running"),
        pytest.param("7-1", 0, 7000, "obsolete", id="the first release, upgraded"),
    ],
)
def test_what_a_signature_means(name, renewed, now, meaning):
    listed = {OWN.name: STARTED + now, f"databases/{name}": STARTED + renewed}
    sharing = Sharing.seen_by(OWN, listed, STARTED + now)
    found = {"other": sharing.others, "obsolete": sharing.obsolete, "undecided": sharing.undecided}
    assert ([key for key, value in found.items() if value] or ["ours"]) == [meaning]
    assert sharing.protects(STARTED + renewed) == (meaning == "other")
    assert not sharing.protects(STARTED + renewed + 3600)
