"""Real server processes for the tests."""

import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import httpx
import psutil
import pytest

# Long enough to compile every kernel on a slow machine.
PATIENCE = 900


class Server:
    """`recserve serve` on a free port. Keyword arguments are settings; kernels compile on first use."""

    subcommand = "serve"

    def __init__(self, models, prefix=(), environment=None, **settings):
        self.models, self.prefix, self.environment = Path(models), prefix, environment or {}
        self.settings = {"port": 0, "warm": False, "fit_niceness": 0} | settings
        self.process = self.http = None

    def launch(self):
        environment = {name: value for name, value in os.environ.items() if not name.startswith("RECSERVE_")}
        environment |= {name: value for name, value in os.environ.items() if name == "RECSERVE_KERNEL_CACHE"}
        environment |= self.environment
        environment |= {f"RECSERVE_{name.upper()}": str(value) for name, value in self.settings.items()}
        self._log = tempfile.TemporaryFile()  # noqa: SIM115  It outlives this method.
        command = [*self.prefix, sys.executable, "-m", "recserve", self.subcommand, "--models", str(self.models)]
        self.process = subprocess.Popen(command, env=environment, stdout=self._log, stderr=subprocess.STDOUT)
        return self

    def start(self):
        self.launch()
        wait_for(lambda: "recserve is ready" in self.log or self.process.poll() is not None, PATIENCE)
        assert self.process.poll() is None, self.log
        self.url = re.search(r"(http://\S+)/docs", self.log)[1]
        self.http = httpx.Client(base_url=self.url, timeout=PATIENCE)
        return self

    @property
    def log(self):
        return os.pread(self._log.fileno(), 1 << 24, 0).decode(errors="replace")

    def fitters(self):
        """The child processes that fit."""
        return [child for child in self._children() if child not in self.workers()]

    def workers(self):
        """The child processes that serve. Each leads a process group."""
        return [child for child in self._children() if _leads_a_group(child)]

    def files(self):
        """What is stored beside the database."""
        if location := self.settings.get("artefacts"):
            return [key for key in bucket(os.environ | self.environment).find(location) if "/databases/" not in key]
        return [*self.models.glob("artefacts/*"), *self.models.glob("inputs/*")]

    def delete_models(self):
        for card in ok(self.http.get("/v1/models"))["models"]:
            ok(self.http.delete(f"/v1/models/{card['name']}", params={"purge": True}))

    def _children(self):
        return [child for child in psutil.Process(self.process.pid).children() if "spawn_main" in _line(child)]

    def stop(self, how=signal.SIGTERM):
        if self.process and self.process.poll() is None:
            self.process.send_signal(how)
            self.process.wait(60)
        if self.http:
            self.http.close()

    def restart(self, how=signal.SIGTERM):
        self.stop(how)
        return self.start()

    def __enter__(self):
        return self.start()

    def __exit__(self, *failure):
        self.stop()
        if failure[0]:
            print(self.log)


def bucket(environment):
    """The S3 server that these variables name, as an fsspec file system."""
    import s3fs

    key, secret, url = (environment[f"AWS_{name}"] for name in ("ACCESS_KEY_ID", "SECRET_ACCESS_KEY", "ENDPOINT_URL"))
    return s3fs.S3FileSystem(key=key, secret=secret, endpoint_url=url, use_listings_cache=False)


def _leads_a_group(process):
    try:
        return os.getpgid(process.pid) == process.pid
    except ProcessLookupError:
        return False


def _line(process):
    try:
        return str(process.cmdline())
    except psutil.NoSuchProcess:
        return ""


def needs(present, what):
    """Skip a test whose tool is missing, except in CI."""
    if not present:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")


def command(*arguments, **options):
    """Run the `recserve` command. Keyword arguments are for `subprocess.run`, or the settings of a remote store."""
    if store := {
        f"RECSERVE_{name.upper()}": options.pop(name) for name in ("database_url", "artefacts") if name in options
    }:
        options["env"] = options.get("env", os.environ) | store
    line = [sys.executable, "-m", "recserve", *map(str, arguments)]
    return subprocess.run(line, capture_output=True, text=True, timeout=PATIENCE, **options)


def wait_for(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.02)
    return result


def ok(response):
    """The JSON of an answer that succeeded."""
    assert response.is_success, f"{response.status_code} {response.text}"
    return response.json() if response.content else None


def refused(response, status):
    """The `detail` of a problem with this status."""
    assert response.status_code == status, f"{response.status_code} {response.text[:500]}"
    assert response.headers["content-type"] == "application/problem+json"
    problem = response.json()
    assert problem["status"] == status
    assert problem.keys() == {"status", "title", "detail", "code"}
    return problem["detail"]
