"""A real file system, filled to its last byte."""

import os
import shutil
import signal
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest

from tests.fits import answering, fit, leftovers, versions
from tests.preloads import compiled
from tests.servers import Server, needs, ok, refused, wait_for
from tests.service.live.shops import GOODS, Shop, holding, purchases

# Only the machine's root can set a real quota. Under one, writes fail with EDQUOT while the disk shows free space.
QUOTA = """
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <sys/statvfs.h>
#define OVER_QUOTA(name) long name(long file, long bytes, long size, long offset) { \\
    long done = ((long (*)(long, long, long, long)) dlsym(RTLD_NEXT, #name))(file, bytes, size, offset); \\
    if (done < 0 && errno == ENOSPC) errno = EDQUOT; \\
    return done; }
OVER_QUOTA(write) OVER_QUOTA(pwrite) OVER_QUOTA(pwrite64)
int statvfs64(const char *path, struct statvfs64 *disk) {
    *disk = (struct statvfs64) {.f_bsize = 4096, .f_frsize = 4096, .f_blocks = 1 << 30, .f_bavail = 1 << 29};
    return 0;
}
"""


@pytest.fixture(params=["disk", "quota"])
def limit(request, tmp_path_factory):
    """The environment of a server that runs out of this."""
    return {"LD_PRELOAD": compiled(QUOTA, tmp_path_factory.mktemp("quota"))} if request.param == "quota" else {}


@pytest.fixture
def small_disk(tmp_path):
    """A folder on a 16 MB disk, mounted in a namespace that a sleeping process keeps."""
    needs(shutil.which("unshare") and subprocess.run(["unshare", "-rm", "true"]).returncode == 0, "user namespaces")
    mount = 'mount -t tmpfs -o size=16m tmpfs "$0" && echo mounted && read line'
    with subprocess.Popen(
        ["unshare", "-rm", "sh", "-c", mount, tmp_path], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as holder:
        assert holder.stdout.readline() == b"mounted\n"
        inside = ("nsenter", "--target", str(holder.pid), "--user", "--mount", "--preserve-credentials")
        yield inside, Path(f"/proc/{holder.pid}/root{tmp_path}")


def fill(folder, leaving=0):
    # A fit's input is removed after its caller is answered, which would make room again.
    wait_for(lambda: not any(folder.glob("inputs/*")))
    with suppress(OSError), (folder / "filler").open("ab", buffering=0) as filler:
        while True:
            filler.write(bytes(4096))
    os.truncate(folder / "filler", (folder / "filler").stat().st_size - leaving)


def test_writes_get_507_and_queries_go_on(small_disk, tmp_path, limit):
    inside, folder = small_disk
    with Server(tmp_path, inside, limit) as server:
        http = server.http
        ok(fit(http, "kept", 1))
        ok(fit(http, "spare", 1))
        for mark, (leaving, rows) in enumerate(
            [(0, 4), (8192, 4), (200_000, 3000), (0, 50_000), (2_600_000, 50_000)], 2
        ):
            fill(folder, leaving)
            answer = fit(http, "kept", mark, rows)
            # The server may give up its reserve of space and succeed. Then the version must be whole.
            if answer.is_success:
                assert answering(http, "kept") == (answer.json()["version"], mark)
            else:
                assert "disk is full" in refused(answer, 507)
                assert mark not in versions(http, "kept").values()
        fill(folder)
        before = answering(http, "kept")
        refused(fit(http, "kept", 8), 507)
        assert answering(http, "kept") == before
        assert http.delete("/v1/models/spare").status_code == 204
        (folder / "filler").unlink()
        ok(fit(http, "kept", 9))
        fill(folder)
        server.restart()
        assert answering(server.http, "kept")[1] == 9
        server.models = folder
        wait_for(lambda: leftovers(server) == 0)


def test_events_and_items_get_507_and_lists_go_on(small_disk, tmp_path, limit):
    inside, folder = small_disk
    with Server(tmp_path, inside, limit) as server:
        shop = Shop(server.http).put(refit="manual")
        shop.post("items", data=GOODS)
        shop.add(*purchases(), {"user": "erase-me", "item": "i1"})
        server.restart()
        shop = Shop(server.http)
        before = shop.log(), shop.get("catalogue"), shop.lists(), shop.state()
        new = [{"user": f"new{at}", "item": f"new{at % 500}"} for at in range(40_000)]
        for leaving, route, rows in [
            (0, "events", new[:1]),
            (0, "items", [{"item": "i1", "price": 99}]),
            (20_000, "events", new[:1000]),
            (20_000, "items", [{"item": f"new{at}", "price": at} for at in range(5000)]),
            (700_000, "events", new),
        ]:
            (folder / "filler").unlink(missing_ok=True)
            fill(folder, leaving)
            assert "disk is full" in refused(shop.send(route, data=rows), 507)
            assert (shop.log(), shop.get("catalogue"), shop.lists(), shop.state()) == before
        fill(folder)
        assert shop.get("report")["days"] == 30
        shop.delete("users", user="erase-me")
        assert holding(folder, "erase-me") == []
        (folder / "filler").unlink()
        assert shop.add(*new[:1000])["accepted"] == 1000
        stored = shop.log()
        server.restart(signal.SIGKILL)
        assert Shop(server.http).log() == stored
