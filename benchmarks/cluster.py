"""ALS on Dask workers that each have less memory than the fit needs on one machine, and the cost of a fit sent whole.

    python -m benchmarks.cluster [ROWS]

The partitioned set has 12 events for each of ROWS. Everything runs on this machine, so the times show what Dask
costs, not what more machines gain. Traffic is all that crosses loopback, so nothing else should use it meanwhile.
"""

import sys
import tempfile
import time
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import psutil

from benchmarks.harness import answer, as_text, best_of
from benchmarks.inputs.interactions import generate
from benchmarks.memory import Peak, resident
from benchmarks.report import figure
from tests.dask_cluster import DaskCluster
from tests.servers import Server

_FILES, _WORKERS, _PASSES = 12, 3, 10
_FIT = {"task": "ranking", "factors": 64, "regularization": 100, "max_iter": _PASSES}
_WORKER_MEBIBYTES = 800
_SIDES, _COMPARED = ("users", "items"), 20_000


def main(rows: int = 10**6) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        small, whole = _write_events(folder, rows)
        settings = {"data_locations": folder, "partition_rows": rows // 2}
        with (
            Server(folder / "alone", **settings) as alone,
            DaskCluster(_WORKERS, f"{_WORKER_MEBIBYTES}MiB") as cluster,
            Server(folder / "clustered", dask_scheduler=cluster.address, **settings) as clustered,
        ):
            _partitioned(alone, clustered, cluster, folder, whole)
            _sent_whole(alone, clustered, {"1,000 rows": small, f"{rows:,} rows": folder / "events/00.parquet"})


def _write_events(folder: Path, rows: int) -> tuple[Path, Path]:
    """Every file has rows of nearly every user. Returns a small table, and all the files as one."""
    (folder / "events").mkdir()
    users, items = max(_FILES * rows // 100, 20), int(10 * (_FILES * rows) ** 0.5)
    first = generate(rows, users=users, items=items)
    for number in range(_FILES):
        # The same shape of activity, among other users at later times.
        moved = first.with_columns((pl.col("user") + 7 * number) % users, pl.col("timestamp") + number)
        moved.write_parquet(folder / f"events/{number:02}.parquet")
    generate(1000).write_parquet(folder / "small.parquet")
    pl.scan_parquet(folder / "events").sink_parquet(folder / "whole.parquet")
    return folder / "small.parquet", folder / "whole.parquet"


def _upload(server: Server, file: Path, **fields: Any) -> dict[str, Any]:
    with file.open("rb") as stream:
        return answer(server.http.put("/v1/lfm/m", files={"data": stream}, data=as_text(fields)))


def _factors(server: Server) -> np.ndarray:
    pages = (server.http.get("/v1/lfm/m/factors", params={"side": side, "limit": _COMPARED}) for side in _SIDES)
    return np.vstack([answer(page)["factors"] for page in pages])


class _Peaks:
    """The most that each process has held since, in MiB, with what it held at rest."""

    def __init__(self, processes: Iterable[psutil.Process]) -> None:
        self._each = [(resident([process]), Peak([process])) for process in processes]

    def __str__(self) -> str:
        return ", ".join(f"{(idle + peak.growth()) >> 20:,}" for idle, peak in self._each)


def _partitioned(alone: Server, clustered: Server, cluster: DaskCluster, folder: Path, whole: Path) -> None:
    def from_source(server: Server, **fields: Any) -> dict[str, Any]:
        return answer(server.http.put("/v1/lfm/m", json={"source": str(folder / "events")} | _FIT | fields))

    _upload(alone, folder / "small.parquet", **_FIT)
    rows = []
    for name, fit in (("`source`", lambda: from_source(alone)), ("upload", lambda: _upload(alone, whole, **_FIT))):
        peaks, started = _Peaks(alone.fitters()), time.perf_counter()
        card = fit()
        rows.append((f"One machine, {name}", time.perf_counter() - started, str(peaks), "", "", _factors(alone)))

    workers = [cluster.worker_process(number) for number in range(_WORKERS)]
    peaks_of = [_Peaks(each) for each in (clustered.fitters(), workers, [psutil.Process(cluster.scheduler.pid)])]
    traffic = []
    for passes in (2, _PASSES):
        sent, started = _loopback_bytes(), time.perf_counter()
        from_source(clustered, max_iter=passes)
        seconds = time.perf_counter() - started
        traffic.append(_loopback_bytes() - sent)
    name = f"{_WORKERS} workers limited to {_WORKER_MEBIBYTES} MiB"
    rows.append((name, seconds, *map(str, peaks_of), _factors(clustered)))

    data = card["data"]
    print(f"ALS on {data['rows']:,} events of {data['users']:,} users and {data['items']:,} items, {_PASSES} passes\n")
    print("| Fit | Seconds | Server's fit, MiB | Workers, MiB | Scheduler, MiB | Largest difference of a factor |")
    print("|---|---|---|---|---|---|")
    for name, seconds, *memory, factors in rows:
        print(f"| {name} | {figure(seconds)} | {' | '.join(memory)} | {np.abs(factors - rows[1][-1]).max():g} |")
    each_pass, factor_bytes = (traffic[1] - traffic[0]) / (_PASSES - 2), 4 * 64 * (data["users"] + data["items"])
    print(
        f"\nA pass moves {each_pass / 2**20:,.0f} MiB over all links, {each_pass / factor_bytes:.1f} times the size of "
        f"the factors; the rest of the fit moves {(traffic[1] - _PASSES * each_pass) / 2**20:,.0f} MiB. "
        f"Nannies killed {sum(not worker.is_running() for worker in workers)} workers.\n"
    )


def _sent_whole(alone: Server, clustered: Server, files: dict[str, Path]) -> None:
    print("| ALS on an upload | One machine, seconds | On a worker, seconds |\n|---|---|---|")
    for name, file in files.items():
        times = [best_of(4, partial(_upload, server, file, **_FIT)) for server in (alone, clustered)]
        print(f"| {name} | {figure(times[0])} | {figure(times[1])} |")


def _loopback_bytes() -> int:
    return psutil.net_io_counters(pernic=True)["lo"].bytes_sent


if __name__ == "__main__":
    main(*(int(float(text)) for text in sys.argv[1:]))
