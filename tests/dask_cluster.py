"""A real Dask cluster on loopback: a scheduler and workers, each a process of its own."""

import os
import signal
import socket
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import psutil

from tests.servers import wait_for


class DaskCluster:
    """`with DaskCluster() as cluster: Server(models, dask_scheduler=cluster.address)`.

    With a `memory_limit`, such as "600MiB", each worker runs under a nanny, which kills and restarts it at 95% of that.
    `environment` is added to the workers'.
    """

    def __init__(self, workers=2, memory_limit=None, environment=None):
        self.count, self.memory_limit, self.environment = workers, memory_limit, environment or {}
        self.workers, self.scheduler, self._client = {}, None, None
        self._scratch = tempfile.TemporaryDirectory(prefix="dask-")
        self.folder = Path(self._scratch.name)
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        self.address = f"tcp://127.0.0.1:{self.port}"

    def start(self):
        self.start_scheduler()
        for number in range(self.count):
            self.start_worker(number, wait=False)
        self._await_workers()
        return self

    def start_scheduler(self):
        ready = self.folder / "scheduler.json"
        ready.unlink(missing_ok=True)
        self.scheduler = self._launch("scheduler", "--port", self.port, "--scheduler-file", ready)
        wait_for(lambda: ready.exists() or self.scheduler.poll() is not None, 120)
        assert self.scheduler.poll() is None, self.log

    def start_worker(self, number, wait=True, environment=None):
        memory = ("--memory-limit", self.memory_limit) if self.memory_limit else ("--memory-limit", 0, "--no-nanny")
        options = ("--name", f"worker{number}", "--nthreads", 1, "--local-directory", self.folder / "workers", *memory)
        self.workers[number] = self._launch("worker", self.address, *options, **self.environment | (environment or {}))
        if wait:
            self._await_workers()

    def kill_worker(self, number):
        _kill(self.workers.pop(number))
        self._await_workers()

    def restart_worker(self, number):
        self.kill_worker(number)
        self.start_worker(number)

    def kill_scheduler(self):
        self._disconnect()
        _kill(self.scheduler)

    def worker_process(self, number):
        """The process that computes, which a nanny may have replaced."""
        started = psutil.Process(self.workers[number].pid)
        return next((child for child in started.children() if "spawn_main" in str(child.cmdline())), started)

    @property
    def client(self):
        from distributed import Client

        self._client = self._client or Client(self.address, set_as_default=False)
        return self._client

    def busy_workers(self):
        """The numbers of those with a task on a thread, be it a cancelled one."""
        found = self.client.run(lambda dask_worker: (dask_worker.name, len(dask_worker.active_keys)))
        return sorted(int(name.removeprefix("worker")) for name, tasks in found.values() if tasks)

    def tasks(self):
        """How many tasks and results the scheduler knows of."""
        return self.client.run_on_scheduler(lambda dask_scheduler: len(dask_scheduler.tasks))

    @property
    def log(self):
        return (self.folder / "log").read_text(errors="replace")

    def stop(self):
        self._disconnect()
        for process in filter(None, [*self.workers.values(), self.scheduler]):
            _kill(process)
        self._scratch.cleanup()

    def __enter__(self):
        try:
            return self.start()
        except BaseException:
            self.stop()
            raise

    def __exit__(self, *failure):
        if failure[0]:
            print(self.log)
        self.stop()

    def _launch(self, role, *options, **environment):
        # Without a dashboard, Dask still serves a few pages over HTTP.
        quiet = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")
        inherited = {name: value for name, value in os.environ.items() if not name.startswith(("RECSERVE_", "AWS_"))}
        inherited |= {name: value for name, value in os.environ.items() if name == "RECSERVE_KERNEL_CACHE"}
        own = {"RECSERVE_WARM": "false", "AWS_EC2_METADATA_DISABLED": "true", "DASK_TEMPORARY_DIRECTORY": self.folder}
        variables = {name: str(value) for name, value in (inherited | own | environment).items()}
        command = [sys.executable, "-m", f"distributed.cli.dask_{role}", *map(str, (*options, *quiet))]
        with (self.folder / "log").open("ab") as log:
            return subprocess.Popen(command, env=variables, stdout=log, stderr=log, cwd=self.folder)

    def _await_workers(self):
        wait_for(lambda: len(self.client.nthreads()) == len(self.workers), 120)

    def _disconnect(self):
        if self._client:
            self._client.close()
            self._client = None


def _kill(process):
    with suppress(psutil.NoSuchProcess):
        if process.poll() is None:
            started = psutil.Process(process.pid)
            for each in [started, *started.children(recursive=True)]:
                each.send_signal(signal.SIGKILL)
    process.wait()
