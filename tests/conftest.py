import secrets
import shutil
import signal
from functools import partial
from pathlib import Path

import hypothesis
import pytest
from playwright.sync_api import sync_playwright

from tests.servers import Server, needs
from tests.services import S3, Postgres
from tests.setups import SETUPS, remote_store, running

SYSTEM_FOLDERS = [Path(__file__).parent / name for name in ("distributed", "console", "faults", "scale")]
SYSTEM_FIXTURES = {"browser", "postgres", "s3"}

# Hypothesis would otherwise fail a test for being slow on a busy machine.
hypothesis.settings.register_profile("untimed", deadline=None, suppress_health_check=[hypothesis.HealthCheck.too_slow])
hypothesis.settings.load_profile("untimed")


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """One server for every test that needs no settings of its own."""
    with Server(tmp_path_factory.mktemp("models")) as one:
        yield one


@pytest.fixture(scope="session", params=SETUPS)
def any_server(tmp_path_factory, request):
    """One of each set-up. A module's tests run on all if its `server` is this."""
    with running(request.param, tmp_path_factory.mktemp("models"), request) as one:
        yield one


@pytest.fixture
def http(server):
    """A client of that server. A failing test shows what the server logged meanwhile."""
    logged = len(server.log)
    yield server.http
    print(server.log[logged:])


@pytest.fixture(scope="session")
def postgres():
    with Postgres() as one:
        yield one


@pytest.fixture(scope="session")
def s3():
    with S3() as one:
        yield one


@pytest.fixture(params=["sqlite", pytest.param("postgres", marks=pytest.mark.system)])
def place(request, monkeypatch):
    """Gives the settings of a new, empty store of each kind."""
    if request.param == "sqlite":
        return dict
    for variable, value in request.getfixturevalue("s3").environment.items():
        monkeypatch.setenv(variable, value)
    return partial(remote_store, request.getfixturevalue("postgres"))


@pytest.fixture
def name():
    """A model name that no other test uses."""
    return f"m{secrets.token_hex(6)}"


@pytest.fixture
def interruptible():
    """Lets SIGINT reach this process and its children. A shell's background job ignores it, and they inherit that."""
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, inherited)


@pytest.fixture(scope="module")
def browser():
    # Playwright holds an event loop while it lives, so it must not outlast the module.
    chromium = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    needs(chromium, "Chromium")
    with sync_playwright() as playwright:
        quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
        yield playwright.chromium.launch(executable_path=chromium, args=quiet)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Mark system tests by their folder and their fixtures, before `-m` selects."""
    for item in items:
        if any(map(item.path.is_relative_to, SYSTEM_FOLDERS)) or SYSTEM_FIXTURES.intersection(item.fixturenames):
            item.add_marker(pytest.mark.system)


def pytest_make_parametrize_id(val, argname):
    """Parallel processes must collect the same ids, and the bytes of an archive or a workbook hold the time."""
    return argname if isinstance(val, bytes) else None


def pytest_addoption(parser):
    parser.addoption("--kills", type=int, default=5, help="how often the crash test kills the server")
    parser.addoption("--rounds", type=int, default=1, help="how often the chaos test kills each part")
    parser.addoption("--requests", type=int, default=1500, help="how many requests the fuzz test sends, at least")
