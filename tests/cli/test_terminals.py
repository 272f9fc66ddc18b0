"""What needs a real process: terminals, signals and pipes."""

import json
import os
import pty
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from tests.fits import ratings
from tests.servers import PATIENCE, ok
from tests.terminals import read

TITLE = "[bold]映画[/]\x1b]0;title\x07\x9b31m\u202e\n=1"


@contextmanager
def on_a_terminal(*arguments):
    screen, device = pty.openpty()
    with subprocess.Popen(
        [sys.executable, "-m", "recserve", *arguments], stdin=device, stdout=device, stderr=device
    ) as process:
        os.close(device)
        try:
            yield process, screen
        finally:
            process.kill()
            os.close(screen)


def test_text_from_data_stays_text(run, http, name):
    ok(http.put(f"/v1/recommenders/{name}", json={}))
    ok(http.post(f"/v1/recommenders/{name}/items", json={"data": [{"item": "a", "title": TITLE}]}))
    assert r"[bold]映画[/]\u001b]0;title\u0007\u009b31m\u202e\n=1" in run("items list NAME").stdout
    written = run("items list NAME --json").stdout
    assert written.strip().isprintable()
    assert json.loads(written)["title"] == TITLE
    assert TITLE in run("items list NAME --csv").stdout_bytes.decode()
    with on_a_terminal("items", "list", name, "--csv") as (_, screen):
        shown = read(screen)
    assert "[bold]映画[/]" in shown
    assert all(line.isprintable() for line in shown.splitlines())


def test_ctrl_c_cancels_a_fit(http, name, interruptible):
    endless = ratings(1_000_000)
    lines = (f"{user},{item},{x}\n" for user, row in enumerate(endless.pop("matrix")) for item, x in enumerate(row))
    Path("many.csv").write_text("user,item,rating\n" + "".join(lines))
    options = [f"--{field.replace('_', '-')}={value}" for field, value in endless.items() if field != "biases"]
    with on_a_terminal("fit", "lfm", name, "many.csv", "--no-biases", *options) as (process, screen):
        assert f"{name} [" in read(screen, until="1s ")
        process.send_signal(signal.SIGINT)
        assert "Traceback" not in read(screen)
        assert process.wait(PATIENCE) == 130
    assert [job["state"] for job in ok(http.get("/v1/jobs"))["jobs"] if job["model"] == name] == ["cancelled"]


def test_a_terminal_is_asked_before_a_delete(run, name):
    run("configure NAME")
    with on_a_terminal("delete", name) as (process, screen):
        assert f"Delete {name}" in read(screen, until="[y/N]")
        os.write(screen, b"n\n")
        assert process.wait(PATIENCE) == 1
    run("show NAME")


def test_a_closed_pipe_is_quiet():
    reader, writer = os.pipe()
    os.close(reader)
    line = [sys.executable, "-m", "recserve", "inspect", "notes.csv", "--json"]
    with os.fdopen(writer) as pipe:
        result = subprocess.run(line, stdout=pipe, stderr=subprocess.PIPE, timeout=PATIENCE)
    assert (result.returncode, result.stderr) == (141, b"")
