"""The examples of docs/client.md and docs/cli.md run, and print what the pages show."""

import doctest
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.servers import PATIENCE, Server, needs

DOCS = Path(__file__).parents[2] / "docs"


@pytest.fixture(scope="module")
def own_server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("models")) as server:
        yield server


@pytest.fixture
def url(own_server, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield own_server.url
    own_server.delete_models()


def test_the_clients_page(url):
    page = (DOCS / "client.md").read_text().replace("http://localhost:8000", url)
    result = doctest.DocTestRunner().run(doctest.DocTestParser().get_doctest(page, {}, "client.md", None, 0))
    assert (result.failed, result.attempted) == (0, page.count("\n>>> "))


def test_the_command_lines_page(url):
    needs(shutil.which("bash"), "bash")
    blocks = re.findall(r"^```bash\n(.*?)^```\n(?:```text\n(.*?)^```)?", (DOCS / "cli.md").read_text(), re.M | re.S)
    assert blocks
    environment = os.environ | {"RECSERVE_URL": url, "PYTHON": sys.executable}
    for script, printed in blocks:
        strict = f'set -euo pipefail\nrecserve() {{ "$PYTHON" -m recserve "$@"; }}\n{script}'
        run = subprocess.run(["bash", "-c", strict], env=environment, capture_output=True, text=True, timeout=PATIENCE)
        assert run.returncode == 0, script + run.stderr
        assert run.stdout.endswith(printed), script + run.stdout
