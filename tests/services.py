"""Real PostgreSQL and SeaweedFS servers on loopback, for the tests. Their programs must be on the PATH."""

import getpass
import os
import secrets
import shutil
import signal
import socket
import subprocess
import tempfile
from contextlib import ExitStack, suppress
from pathlib import Path

import httpx
import psutil
import psycopg

from tests.servers import bucket, needs, wait_for


def free_ports(count):
    with ExitStack() as stack:
        return [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


class _Service:
    """Keeps its data and its port when it is killed and started again."""

    process = None

    def __enter__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="recserve-test-"))
        self.prepare()
        return self.start()

    def __exit__(self, *failure):
        self.kill()
        shutil.rmtree(self.folder)

    def start(self):
        with (self.folder / "log").open("ab") as log:
            self.process = subprocess.Popen(self.line, stdout=log, stderr=log, cwd=self.folder, **self.options)
        wait_for(lambda: self.process.poll() is not None or self.answers(), 120)
        assert self.process.poll() is None, (self.folder / "log").read_text()
        return self

    def send(self, how):
        """Signal all its processes. SIGSTOP makes it hang, as a server behind a broken network does."""
        parent = psutil.Process(self.process.pid)
        parent.send_signal(signal.SIGSTOP)
        family = [*parent.children(recursive=True), parent]
        for process in family:
            with suppress(psutil.NoSuchProcess):
                process.send_signal(how)
        return family

    def kill(self):
        if self.process and self.process.poll() is None:
            children = self.send(signal.SIGKILL)[:-1]
            self.process.wait()
            wait_for(lambda: all(map(gone, children)))


def gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


class Postgres(_Service):
    def prepare(self):
        needs(shutil.which("initdb"), "PostgreSQL")
        # It refuses to run as root.
        user = "nobody" if os.geteuid() == 0 else getpass.getuser()
        shutil.chown(self.folder, user)
        self.options, (self.port,) = {"user": user}, free_ports(1)
        setup = ["initdb", "--no-sync", "-D", "data", "-U", "recserve", "-A", "trust", "-E", "UTF8"]
        subprocess.run(setup, check=True, capture_output=True, cwd=self.folder, **self.options)
        self.line = ["postgres", "-D", "data", "-h", "127.0.0.1", "-p", str(self.port), "-k", ""]

    def url(self, database="postgres"):
        return f"postgresql://recserve@127.0.0.1:{self.port}/{database}"

    def answers(self):
        with suppress(psycopg.OperationalError), psycopg.connect(self.url()):
            return True

    def new_database(self, copy_of="template1", options=""):
        """The URL of an empty one, or of a copy of the one at another URL."""
        name = f"d{secrets.token_hex(6)}"
        with psycopg.connect(self.url(), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name} TEMPLATE {copy_of.rpartition('/')[2]} {options}")
        return self.url(name)


class PhysicalCopy(Postgres):
    """A snapshot of a running server's folder, on another port."""

    def __init__(self, original):
        self.original = original

    def prepare(self):
        self.options, (self.port,) = self.original.options, free_ports(1)
        shutil.chown(self.folder, self.options["user"])
        copy = ["pg_basebackup", "--no-sync", "-c", "fast", "-D", "data", "-d", self.original.url()]
        subprocess.run(copy, check=True, capture_output=True, cwd=self.folder, **self.options)
        self.line = [str(self.port) if word == str(self.original.port) else word for word in self.original.line]


class PgBouncer(Postgres):
    """A pooler in front of a server. Each mode is a database's name, and all lead to the one at `url`."""

    def __init__(self, postgres, url):
        self.postgres, self.database = postgres, url.rpartition("/")[2]

    def prepare(self):
        program = shutil.which("pgbouncer") or shutil.which("/usr/sbin/pgbouncer")
        needs(program, "PgBouncer")
        self.options, (self.port,) = self.postgres.options, free_ports(1)
        shutil.chown(self.folder, self.options["user"])
        target = f"host=127.0.0.1 port={self.postgres.port} user=recserve dbname={self.database}"
        modes = [f"{mode} = {target} pool_mode={mode}" for mode in ("session", "transaction", "statement")]
        own = ["listen_addr = 127.0.0.1", f"listen_port = {self.port}", "unix_socket_dir =", "auth_type = any"]
        lines = ["[databases]", f"postgres = {target}", *modes, "[pgbouncer]", *own]
        (self.folder / "pgbouncer.ini").write_text("\n".join(lines))
        self.line = [program, "pgbouncer.ini"]


class S3(_Service):
    def prepare(self):
        needs(shutil.which("weed"), "SeaweedFS")
        names = [f"-{part}.port{kind}" for part in ("s3", "master", "volume", "filer") for kind in ("", ".grpc")]
        ports = free_ports(len(names))
        self.url = f"http://127.0.0.1:{ports[0]}"
        self.environment = {
            "AWS_ENDPOINT_URL": self.url,
            "AWS_ACCESS_KEY_ID": "test",
            "AWS_SECRET_ACCESS_KEY": secrets.token_hex(16),
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
        }
        """What a client needs."""
        self.options = {"env": os.environ | self.environment}
        self.line = [
            *("weed", "server", "-s3", "-dir=.", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false"),
            *("-s3.port.iceberg=0", "-volume.max=1000", "-master.volumeSizeLimitMB=256", "-master.raftHashicorp"),
            *("-master.electionTimeout=1s", "-filer.localSocket=filer.sock", "-s3.localSocket=s3.sock"),
            *(f"{name}={port}" for name, port in zip(names, ports, strict=True)),
        ]

    def answers(self):
        with suppress(httpx.TransportError):
            return httpx.get(f"{self.url}/healthz").is_success

    def files(self):
        return bucket(self.environment)
