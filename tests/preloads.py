"""Small C libraries for LD_PRELOAD, which change what a server finds on its machine."""

import shutil
import subprocess
import time
from datetime import datetime
from pathlib import Path

from tests.servers import needs

# libfaketime 0.9.10 shifts the deadline of a monotonic sleep too, which makes Python's `time.sleep` fail.
_REAL_SLEEP = """
#include <errno.h>
#include <sys/syscall.h>
#include <unistd.h>
int clock_nanosleep(int clock, int flags, const void *until, void *left) {
    return syscall(SYS_clock_nanosleep, clock, flags, until, left) ? errno : 0;
}
"""


def compiled(source, folder):
    """The library's path."""
    needs(shutil.which("cc"), "a C compiler")
    library = folder / "preload.so"
    subprocess.run(["cc", "-shared", "-fPIC", "-xc", "-o", library, "-"], input=source, text=True, check=True)
    return str(library)


class Clock:
    """A wall clock for servers, by libfaketime. It runs on from the UTC time to which it was last set."""

    def __init__(self, folder, now):
        library = next(Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1"), None)
        needs(library, "libfaketime")
        self._file = folder / "clock"
        self.environment = {
            "LD_PRELOAD": f"{compiled(_REAL_SLEEP, folder)} {library}",
            "FAKETIME_TIMESTAMP_FILE": str(self._file),
            "FAKETIME_NO_CACHE": "1",
            "FAKETIME_DONT_FAKE_MONOTONIC": "1",
            "NO_FAKE_STAT": "1",
        }
        self.set(now)

    def set(self, now):
        offset = datetime.fromisoformat(f"{now}Z").timestamp() - time.time()
        (draft := self._file.with_suffix(".new")).write_text(f"{offset:+.0f}")
        draft.replace(self._file)
