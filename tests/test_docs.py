"""Every example in the README and the docs runs, and gives the answer that is printed under it."""

import json
import re
import shutil
import subprocess
from decimal import Decimal
from pathlib import Path

import pytest

from recserve.settings import Settings
from tests.servers import PATIENCE, Server, needs

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^```bash\n((?:curl|cat >).*?)^```\n(?:\s*```json\n(.*?)^```)?", re.MULTILINE | re.DOTALL)
STRICT = 'set -euo pipefail\ncurl() { command curl --silent --show-error --fail-with-body "$@"; echo; }\n'


def shows(printed, answer):
    """Whether the docs' JSON is part of the answer: some of its keys, the start of its lists, the digits shown."""
    if isinstance(printed, dict):
        return isinstance(answer, dict) and all(
            key in answer and shows(value, answer[key]) for key, value in printed.items()
        )
    if isinstance(printed, list):
        return isinstance(answer, list) and len(printed) <= len(answer) and all(map(shows, printed, answer))
    if isinstance(printed, Decimal):
        return isinstance(answer, int | float) and abs(float(printed) - answer) <= 10.0 ** printed.as_tuple().exponent
    return printed == answer


@pytest.fixture(scope="module")
def pages_server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("models")) as server:
        yield server


@pytest.fixture
def server(page, pages_server, tmp_path):
    """The README's has the demo. The other pages share one, and each finds it without models."""
    if page.name == "README.md":
        with Server(tmp_path / "models", demo=True) as demo:
            yield demo
    else:
        yield pages_server
        pages_server.delete_models()


@pytest.mark.parametrize("page", [page for page in PAGES if BLOCK.search(page.read_text())], ids=lambda page: page.name)
def test_examples(page, server, tmp_path):
    needs(shutil.which("curl") and shutil.which("bash"), "curl and bash")
    for script, printed in BLOCK.findall(page.read_text()):
        local = STRICT + script.replace("localhost:8000", server.url.removeprefix("http://"))
        run = subprocess.run(["bash", "-c", local], cwd=tmp_path, capture_output=True, text=True, timeout=PATIENCE)
        assert run.returncode == 0, script + run.stdout + run.stderr
        if printed:
            answer = run.stdout.strip().splitlines()[-1]
            assert shows(json.loads(printed, parse_float=Decimal), json.loads(answer)), script + answer


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_every_setting_is_documented():
    page = (ROOT / "docs/production.md").read_text()
    assert [name for name in Settings.model_fields if f"`{Settings.variable(name)}`" not in page] == []
