"""Run the Dockerfile's own instructions without a Docker engine, in a scratch folder outside the checkout.

This checks the install, the warm-up, the start command, the health check and a backup, but not the base image. The
server runs under a user id that the image does not know, which may write only to the volume.
"""

import json
import os
import re
import shlex
import shutil
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from functools import partial
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parent.parent
IMAGE_PATHS = re.compile(r"(?<![\w/.])(?=/(?:src|opt/recserve|data)\b)")
NOT_INHERITED = ("RECSERVE_", "NUMBA_", "XDG_", "PYTHONPATH")
OTHER_USER = 54321
# Docker leaves bytecode out too. Other checks write it meanwhile, and their temporary files would vanish mid-copy.
copy_folder = partial(shutil.copytree, ignore=shutil.ignore_patterns("__pycache__"))


def instructions(root: Path) -> list[tuple[str, str]]:
    text = (CHECKOUT / "Dockerfile").read_text().replace("\\\n", " ")
    lines = [line.partition(" ") for line in text.splitlines() if line and not line.startswith("#")]
    return [(word, IMAGE_PATHS.sub(str(root), rest.strip())) for word, _, rest in lines]


def build(root: Path, python: str) -> tuple[dict, dict[str, str]]:
    """Returns how to run a command in the image, and the instructions that only describe it."""
    (root / "bin").mkdir()
    (root / "bin/python").symlink_to(python)
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(NOT_INHERITED)}
    image: dict = {"env": inherited | {"PATH": f"{root}/bin:{os.environ['PATH']}"}, "cwd": root}
    declared = {}
    for word, rest in instructions(root):
        if word == "WORKDIR":
            image["cwd"] = Path(rest)
            image["cwd"].mkdir(exist_ok=True)
        elif word == "COPY" and not rest.startswith("--from"):
            *sources, target = rest.split()
            for source in (CHECKOUT / name for name in sources):
                (copy_folder if source.is_dir() else shutil.copy)(source, image["cwd"] / target)
        elif word == "COPY":
            # The last stage takes nothing else from the first.
            shutil.rmtree(root / "src")
            image["cwd"] = root
        elif word == "ENV":
            for name, _, value in (pair.partition("=") for pair in shlex.split(rest)):
                image["env"][name] = value.replace("$PATH", image["env"]["PATH"])
        elif word == "USER":
            user, group = map(int, rest.split(":"))
            image |= {"user": user, "group": group, "extra_groups": []}
        elif word == "RUN":
            print("RUN", rest, flush=True)
            subprocess.run(rest, shell=True, check=True, **image)
        else:
            declared[word] = rest
    return image, declared


def compiled(cache: Path) -> set[Path]:
    return {path.relative_to(cache) for path in cache.rglob("*.nbc")}


def is_healthy(image: dict, declared: dict[str, str]) -> bool:
    """With `http_proxy` naming a port that refuses connections."""
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        proxy = {"http_proxy": f"http://127.0.0.1:{closed.getsockname()[1]}", "no_proxy": ""}
        command = declared["HEALTHCHECK"].partition("CMD ")[2]
        ran = subprocess.run(command, shell=True, capture_output=True, **image | {"env": image["env"] | proxy})
    return ran.returncode == 0


def serve(image: dict, declared: dict[str, str]) -> None:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    image |= {"user": OTHER_USER, "group": OTHER_USER}
    image["env"] |= {"RECSERVE_PORT": str(port), "RECSERVE_DEMO": "true"}
    volume = Path(declared["VOLUME"])
    volume.parent.chmod(0o555)
    kernels = compiled(Path(image["env"]["RECSERVE_PREBUILT_KERNELS"]))
    assert kernels, "the image has no kernel cache"
    server = subprocess.Popen(json.loads(declared["CMD"]), stdout=subprocess.PIPE, text=True, **image)
    try:
        printed = ""
        while "Try: " not in printed:
            line = server.stdout.readline()
            assert line, f"the server stopped: {printed}"
            printed += line
        assert is_healthy(image, declared)
        key = (volume / "api-key").read_text().strip()
        assert key in printed
        query = urllib.request.Request(
            re.search(r"Try: .*'(.+)'", printed)[1], headers={"Authorization": f"Bearer {key}"}
        )
        assert len(json.load(urllib.request.urlopen(query))["items"]) > 0
        assert compiled(volume / ".cache/recserve") == kernels, "the kernel cache was not warm"
        subprocess.run(["recserve", "backup", "monday.tar"], check=True, **image)
    finally:
        asked = time.monotonic()
        server.terminate()
        server.wait(60)
    assert not is_healthy(image, declared)
    print(f"The image's commands work. The server stopped in {time.monotonic() - asked:.1f} s.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch).chmod(0o755)
        serve(*build(Path(scratch), sys.executable))
