import itertools
import signal
import tarfile
from concurrent.futures import ThreadPoolExecutor

from tests.fits import answering, fit, leftovers, versions
from tests.servers import Server, command, ok, wait_for
from tests.service.live.shops import Shop, purchases, quoting


def test_a_backup_taken_during_refits_restores_whole(tmp_path, place):
    archive, live, new, cut = tmp_path / "backup.tar", place(), place(), place()
    with Server(tmp_path / "live", keep_versions=1, **live) as server, ThreadPoolExecutor() as pool:
        ok(fit(server.http, "still", 7))
        ok(fit(server.http, "busy", 1))
        backup = pool.submit(command, "backup", archive, "--models", server.models, **live)
        for mark in itertools.takewhile(lambda _: not backup.done(), itertools.count(2)):
            ok(fit(server.http, "busy", mark))
        assert backup.result().returncode == 0, backup.result().stderr
        ok(fit(server.http, "busy", 0))
        wait_for(lambda: leftovers(server) == 0)
    assert command("restore", archive, "--models", tmp_path / "restored", **new).returncode == 0
    with Server(tmp_path / "restored", **new) as restored:
        assert answering(restored.http, "still") == (1, 7)
        for number in versions(restored.http, "busy"):
            ok(restored.http.post("/v1/models/busy/activate", json={"version": number}))
            assert answering(restored.http, "busy") == (number, number)
    assert "already holds" in command("restore", archive, "--models", tmp_path / "live", **live).stderr
    assert "already exists" in command("backup", archive, "--models", tmp_path / "live", **live).stderr
    archive.write_bytes(archive.read_bytes()[:5000])
    assert "not a whole" in command("restore", archive, "--models", tmp_path / "cut", **cut).stderr
    assert "holds no" in command("backup", tmp_path / "other.tar", "--models", tmp_path / "cut", **cut).stderr


def test_restore_writes_nothing_outside_its_folder(tmp_path):
    with tarfile.open(tmp_path / "odd.tar", "w") as tar:
        tar.add(__file__, "../../escaped")
    assert "not a recserve backup" in command("restore", tmp_path / "odd.tar", "--models", tmp_path / "store").stderr
    assert list(tmp_path.rglob("escaped")) == []


def test_an_experiment_goes_on_after_a_crash_and_a_restore(tmp_path, place):
    def answers(shop):
        lists = shop.post("recommend/batch", placement="home", preview=True)["results"]
        return shop.get("placements"), lists, shop.get("report", by="day")

    archive, live, new = tmp_path / "backup.tar", place(), place()
    with Server(tmp_path / "live", keep_versions=1, **live) as server:
        shop = Shop(server.http).put(refit="manual", data=purchases())
        shop.save("home", variants={"live": {}, "first": {"version": 1, "n": 3}})
        shop.add(quoting(shop.post("recommend", user="u1", placement="home"), "u1", value=4))
        for _ in range(3):
            shop.post("fit", force=True)
        assert sorted(versions(server.http, "shop")) == [1, 3, 4]
        before = answers(shop)
        server.stop(signal.SIGKILL)
    assert command("backup", archive, "--models", tmp_path / "live", **live).returncode == 0
    assert command("restore", archive, "--models", tmp_path / "restored", **new).returncode == 0
    with Server(tmp_path / "restored", **new) as restored:
        assert answers(Shop(restored.http)) == before
