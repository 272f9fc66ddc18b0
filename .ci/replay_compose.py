"""Run the compose profile `scale` without a Docker engine, each service on a loopback address of its own, and use it.

This checks the services' commands, settings and health checks and the proxy, but not the images or the networks.
Run it from the checkout, in the environment of the tests, with docker-compose, caddy, weed and PostgreSQL on the PATH.
"""

import argparse
import io
import json
import os
import re
import secrets
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import httpx
import numpy as np
import psutil

sys.path.insert(0, str(Path.cwd()))
from tests import fits
from tests.servers import PATIENCE, ok, refused, wait_for
from tests.services import Postgres

SECRETS = {name: secrets.token_hex(16) for name in ("RECSERVE_API_KEYS", "POSTGRES_PASSWORD", "S3_SECRET")}
INHERITED = {name: os.environ[name] for name in ("HOME", "RECSERVE_KERNEL_CACHE") if name in os.environ} | {
    "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
    "AWS_EC2_METADATA_DISABLED": "true",
}


def services(variables: dict[str, str], *options: str) -> dict[str, Any]:
    line = ["docker-compose", "--env-file", os.devnull, *options, "config", "--format", "json"]
    return json.loads(subprocess.check_output(line, env=INHERITED | variables).replace(b"$$", b"$"))["services"]


def check_the_file() -> None:
    assert list(services({})) == ["recserve"], "the default is one service"
    scale = services({}, "--profile", "scale")
    assert [name for name, each in scale.items() if "ports" in each and "profiles" in each] == ["proxy"]
    for missing in (None, *SECRETS):
        guard = services({name: SECRETS[name] for name in SECRETS if name != missing}, "--profile", "scale")["secrets"]
        ran = subprocess.run(guard["command"], env=INHERITED | guard["environment"], capture_output=True, text=True)
        assert (ran.returncode == 0) if missing is None else (ran.returncode and missing in ran.stderr), ran


class Stack(ExitStack):
    def __init__(self, folder: Path, database_url: str) -> None:
        super().__init__()
        self.folder, self.database_url, self.services = folder, database_url, services(SECRETS, "--profile", "scale")
        self.hosts = {name: f"127.0.77.{number}" for number, name in enumerate(self.services, 1)}
        self.processes: dict[str, psutil.Popen] = {}

    def local(self, text: str, service: str) -> str:
        """With a container's names, addresses and paths replaced by ours."""
        if text == "postgresql://recserve@postgres/recserve":
            return self.database_url
        text = re.sub(r"0\.0\.0\.0|127\.0\.0\.1", self.hosts[service], text)
        text = re.sub(r"[\w-]+(?=:\d{4})", lambda name: self.hosts.get(name[0], name[0]), text)
        return re.sub(r"(?<![\w/])(/data|/etc/caddy)", str(self.folder / service), text)

    def start(self, name: str, image_command: tuple[str, ...] = (), **image_settings: str) -> None:
        service, home = self.services[name], self.folder / name
        home.mkdir(exist_ok=True)
        settings = {key: self.local(str(value), name) for key, value in service.get("environment", {}).items()}
        settings |= {"RECSERVE_HOST": self.hosts[name], "RECSERVE_MODELS": str(home / "models")} | image_settings
        line = [self.local(word, name) for word in (*image_command, *(service["command"] or ()))]
        with (self.folder / f"{name}.log").open("ab") as log:
            process = psutil.Popen(line, env=INHERITED | settings, cwd=home, stdout=log, stderr=log)
        self.processes[name] = process
        self.callback(kill, process)
        if test := service.get("healthcheck", {}).get("test"):
            line = [self.local(word, name) for word in test[1:]]
            self.wait(name, lambda: subprocess.run(line, env=INHERITED, capture_output=True).returncode == 0)

    def wait(self, name: str, is_up: Any) -> None:
        def is_settled() -> bool:
            assert self.processes[name].poll() is None, f"{name} stopped"
            time.sleep(0.3)
            with suppress(httpx.TransportError):
                return is_up()

        wait_for(is_settled, PATIENCE)

    def up(self) -> str:
        """Returns the proxy's URL."""
        self.start("seaweedfs", ("weed",))
        self.start("dask-scheduler")
        # In its container it listens on every address.
        self.services["dask-worker"]["command"] += ["--host", "127.0.0.1"]
        self.start("dask-worker")
        self.start("fitter")
        for name in "replica-1", "replica-2":
            self.start(name, ("recserve", "serve"))
        for name in "replica-1", "replica-2":
            self.wait(name, lambda name=name: httpx.get(f"http://{self.hosts[name]}:8000/ready").is_success)
        text = self.local(Path("deploy/Caddyfile").read_text(), "proxy")
        (home := self.folder / "proxy").mkdir()
        (home / "Caddyfile").write_text(text.replace("admin off", f"admin off\n\tdefault_bind {self.hosts['proxy']}"))
        self.start("proxy", HOME=str(home))
        url = f"http://{self.hosts['proxy']}:{self.services['proxy']['ports'][0]['target']}"
        self.wait("proxy", lambda: httpx.get(f"{url}/ready").is_success)
        return url


def kill(parent: psutil.Popen) -> None:
    if parent.poll() is None:
        for process in [parent, *parent.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        parent.wait()


def large_upload(http: httpx.Client, megabytes: int) -> None:
    rows = np.random.default_rng(0).random((megabytes * 1000, 250), np.float32)
    np.save(file := io.BytesIO(), rows)
    card = ok(http.put("/v1/knn/large", files={"data": ("rows.npy", file)}, data={"scale": "none"}))
    assert card["data"]["rows"] == len(rows)
    found = ok(http.post("/v1/knn/large/neighbors", json={"data": rows[-1:].tolist(), "k": 1}))
    assert found["neighbors"] == [[str(len(rows) - 1)]]


def long_fit(http: httpx.Client, seconds: float) -> None:
    """Its caller is still waiting when it is cancelled, and hears so from recserve."""
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(http.put, "/v1/lfm/long", json=fits.ratings(1_000_000) | {"factors": 512})
        (job,) = wait_for(lambda: [each for each in ok(http.get("/v1/jobs"))["jobs"] if each["state"] == "running"])
        time.sleep(seconds)
        assert not waiting.done(), waiting.result().text
        ok(http.delete(f"/v1/jobs/{job['id']}"))
        refused(waiting.result(), 409)


def streaming(http: httpx.Client) -> None:
    pairs = [{"user": user, "item": user * step % 500} for user in range(20_000) for step in (1, 3, 7)]
    ok(http.put("/v1/lfm/shop", json={"data": pairs, "factors": 8, "regularization": 1, "confidence": 4}))
    with http.stream("POST", "/v1/lfm/shop/recommend/batch", json={}) as response:
        assert response.headers["transfer-encoding"] == "chunked"
        assert len(json.loads(response.read())["results"]) == 20_000


def lose(stack: Stack, replica: str) -> None:
    """Returns once the proxy has closed its idle connections to the replica. A write sent on one would get a 502."""
    kill(stack.processes[replica])
    proxy, host = stack.processes["proxy"], stack.hosts[replica]
    wait_for(lambda: not any(each.raddr and each.raddr.ip == host for each in proxy.net_connections()))


def losing_a_replica(http: httpx.Client, stack: Stack) -> None:
    """Until its next health check, the proxy still tries the lost replica, and has to turn to the other."""
    lose(stack, "replica-1")
    for mark in range(10):
        ok(fits.fit(http, "marked", mark))
        assert fits.answering(http, "marked") == (mark + 1, mark)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, default=100, help="the size of the upload")
    parser.add_argument("--seconds", type=float, default=70, help="how long the fit's caller waits")
    options = parser.parse_args()
    check_the_file()
    with (
        tempfile.TemporaryDirectory() as folder,
        Postgres() as postgres,
        Stack(Path(folder), postgres.new_database()) as stack,
    ):
        try:
            url, key = stack.up(), {"authorization": f"Bearer {SECRETS['RECSERVE_API_KEYS']}"}
            refused(httpx.get(f"{url}/v1/models"), 401)
            with httpx.Client(base_url=url, headers=key, timeout=PATIENCE) as http:
                large_upload(http, options.megabytes)
                long_fit(http, options.seconds)
                streaming(http)
                losing_a_replica(http, stack)
        except BaseException:
            for log in Path(folder).glob("*.log"):
                print(f"--- {log.stem}\n{log.read_text(errors='replace')[-2000:]}", file=sys.stderr)
            raise
    print("The profile's services work together behind the proxy.")


if __name__ == "__main__":
    main()
