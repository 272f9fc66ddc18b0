"""Load from wrk, which costs far less than any server that it measures."""

import json
import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass

from benchmarks.report import figure

SCRIPT = """
local requests, turn = {}, 0
init = function(arguments)
  for line in io.lines(arguments[1]) do
    local path, body = line:match("(%S+) ?(.*)")
    local post = wrk.format("POST", path, {["Content-Type"] = "application/json"}, body)
    requests[#requests + 1] = body == "" and wrk.format("GET", path) or post
  end
end
request = function()
  turn = turn % #requests + 1
  return requests[turn]
end
done = function(summary, latency)
  local failed = summary.errors.status + summary.errors.timeout + summary.errors.read
  local rate = summary.requests / summary.duration * 1e6
  print(string.format("[%f, %f, %f, %d]", rate, latency:percentile(50) / 1e6, latency:percentile(99) / 1e6, failed))
end
"""


@dataclass(frozen=True)
class Load:
    per_second: float
    p50: float
    p99: float

    @property
    def latency(self) -> str:
        return f"{figure(1000 * self.p50)}, {figure(1000 * self.p99)}"


def load(port: int, requests: Sequence[str], connections: int = 16, seconds: int = 2) -> Load:
    """Send the requests in turn, over and over. Each is a path, followed by a space and a JSON body if it is a POST."""
    with tempfile.NamedTemporaryFile("w") as script, tempfile.NamedTemporaryFile("w") as listing:
        print(SCRIPT, file=script, flush=True)
        print(*requests, sep="\n", file=listing, flush=True)
        options = ["-t1", f"-c{connections}", f"-d{seconds}s", "-s", script.name]
        report = subprocess.check_output(["wrk", *options, f"http://127.0.0.1:{port}", "--", listing.name], text=True)
    *measured, failed = json.loads(report.splitlines()[-1])
    if failed:
        raise RuntimeError(f"{failed} requests failed:\n{report}")
    return Load(*measured)
