import secrets
import shutil

import pytest
from playwright.sync_api import sync_playwright

from tests.servers import Server, needs
from tests.services import S3, Postgres


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """One server for every test that needs no settings of its own."""
    with Server(tmp_path_factory.mktemp("models")) as running:
        yield running


@pytest.fixture
def http(server):
    """A client of that server. A failing test shows what the server logged meanwhile."""
    logged = len(server.log)
    yield server.http
    print(server.log[logged:])


@pytest.fixture(scope="session")
def postgres():
    with Postgres() as running:
        yield running


@pytest.fixture(scope="session")
def s3():
    with S3() as running:
        yield running


@pytest.fixture
def name():
    """A model name that no other test uses."""
    return f"m{secrets.token_hex(6)}"


@pytest.fixture(scope="module")
def browser():
    # Playwright holds an event loop while it lives, so it must not outlast the module.
    chromium = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    needs(chromium, "Chromium")
    with sync_playwright() as playwright:
        quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
        yield playwright.chromium.launch(executable_path=chromium, args=quiet)


def pytest_addoption(parser):
    parser.addoption("--kills", type=int, default=5, help="how often the crash test kills the server")
    parser.addoption("--requests", type=int, default=1500, help="how many requests the fuzz test sends, at least")
