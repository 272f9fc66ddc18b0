"""Real reverse proxies on loopback, in front of a test's server."""

import os
import shutil
import socket
from contextlib import suppress
from pathlib import Path

from tests.servers import needs
from tests.services import _Service, free_ports

DEPLOYED_CADDYFILE = (Path(__file__).parent.parent / "deploy/Caddyfile").read_text()
DEFAULT_CADDYFILE = "{\n\tadmin off\n}\n:8080 {\n\treverse_proxy replica-1:8000\n}\n"


class _Proxy(_Service):
    def __init__(self, server):
        self.upstream, (self.port,) = server.url.removeprefix("http://"), free_ports(1)
        self.url = f"http://127.0.0.1:{self.port}"

    def answers(self):
        with suppress(ConnectionError), socket.create_connection(("127.0.0.1", self.port)):
            return True


class Caddy(_Proxy):
    def __init__(self, server, caddyfile):
        super().__init__(server)
        self.caddyfile = caddyfile

    def prepare(self):
        needs(shutil.which("caddy"), "Caddy")
        text = self.caddyfile.replace(":8080 {", f":{self.port} {{\n\tbind 127.0.0.1").replace(" replica-2:8000", "")
        (self.folder / "Caddyfile").write_text(text.replace("replica-1:8000", self.upstream))
        self.line, self.options = ["caddy", "run"], {"env": {"PATH": os.environ["PATH"], "HOME": str(self.folder)}}


class Nginx(_Proxy):
    def prepare(self):
        needs(shutil.which("nginx"), "nginx")
        folders = "".join(f"{kind}_temp_path .;" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
        site = f"listen 127.0.0.1:{self.port}; location / {{ proxy_pass http://{self.upstream}; }}"
        (self.folder / "nginx.conf").write_text(
            "daemon off; master_process off; pid nginx.pid; events {}"
            f"http {{ access_log off; {folders} server {{ {site} }} }}"
        )
        self.line, self.options = ["nginx", "-p", str(self.folder), "-c", "nginx.conf", "-e", "stderr"], {}
