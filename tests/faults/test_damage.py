"""Files that were truncated, altered or removed."""

import pickle

import pytest

from tests.fits import answering, ask, fit
from tests.servers import Server, command, ok, refused


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


def truncate(path):
    path.write_bytes(path.read_bytes()[:-9])


def alter(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


def replace_with_code(path):
    path.write_bytes(pickle.dumps(Trap(path.with_name("sprung"))).ljust(path.stat().st_size))


DAMAGE = {"truncated": truncate, "altered": alter, "missing": lambda path: path.unlink(), "checksum": replace_with_code}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """Version 2 of each model is damaged in the way that its name says."""
    with Server(tmp_path_factory.mktemp("damage")) as running:
        ok(fit(running.http, "whole", 1))
        for name, damage in DAMAGE.items():
            ok(fit(running.http, name, 1))
            before = set(running.models.glob("artefacts/*"))
            ok(fit(running.http, name, 2))
            damage(*set(running.models.glob("artefacts/*")) - before)
            assert answering(running.http, name) == (2, 2)
        yield running.restart()


@pytest.mark.parametrize("name", DAMAGE)
def test_only_the_damaged_version_fails_and_it_says_why(server, http, name):
    assert name in refused(ask(http, name), 500).partition("cannot be loaded")[2]
    assert not (server.models / "artefacts/sprung").exists()
    assert answering(http, "whole") == (1, 1)
    ok(http.post(f"/v1/models/{name}/activate", json={"version": 1}))
    refused(http.post(f"/v1/models/{name}/activate", json={"version": 2}), 500)
    assert answering(http, name) == (1, 1)


def test_a_backup_names_what_is_damaged(server, tmp_path):
    result = command("backup", tmp_path / "backup.tar", "--models", server.models)
    assert result.returncode == 1
    assert [name for name in ("whole", *DAMAGE) if f"of {name} is damaged" in result.stderr] == list(DAMAGE)


def test_models_are_not_swept_away_when_the_database_is_lost(tmp_path):
    (tmp_path / "artefacts").mkdir()
    (tmp_path / "artefacts/precious.joblib").touch()
    assert "catalogue.sqlite" in command("serve", "--port", 0, "--models", tmp_path).stderr
    assert (tmp_path / "artefacts/precious.joblib").exists()
