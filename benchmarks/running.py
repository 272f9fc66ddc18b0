"""One run: the chosen groups at each size, against one server."""

import importlib
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple, Self

import joblib
from threadpoolctl import threadpool_limits

from benchmarks import machine, racing
from benchmarks.harness import Bench, Race, Row, Score, new_server
from benchmarks.report import Report
from tests import fits
from tests.servers import ok


class Group(NamedTuple):
    name: str
    results: Callable[[Bench], Iterable[Race | Row]]
    sizes: Sequence[int]


def groups(name: str) -> list[Group]:
    """All of a part such as `knn`, or one such as `knn.wide`."""
    part, _, wanted = name.partition(".")
    module = importlib.import_module(f"benchmarks.parts.{part}")
    found = {each.__name__: Group(f"{part}.{each.__name__}", each, module.SIZES) for each in module.GROUPS}
    if wanted and wanted not in found:
        raise LookupError(f"{part} has the groups {', '.join(found)}")
    return [found[wanted]] if wanted else list(found.values())


class Run:
    def __init__(self, repeats: int, every_interface: bool) -> None:
        self.repeats, self.every_interface = repeats, every_interface
        self.report, self.threads = Report(), joblib.cpu_count()

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            models = stack.enter_context(tempfile.TemporaryDirectory())
            self._server = stack.enter_context(new_server(Path(models)))
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *failure: object) -> None:
        self._stack.close()
        print(f"\n{machine.describe(self.threads)}")

    def parts(self, names: list[str], sizes: list[int], together: Sequence[str] = ()) -> None:
        """The parts in `together` share a section for each size. Any other has one for all its sizes."""
        sections: dict[str, list[tuple[Group, int]]] = {}
        for name in names:
            part = name.partition(".")[0]
            with self.report.surviving(name):
                for group in groups(name):
                    for rows in sizes or group.sizes:
                        title = f"Races at {rows:,} rows" if part in together else part.capitalize()
                        sections.setdefault(title, []).append((group, rows))
        for title, work in sections.items():
            with self.report.section(title):
                for group, rows in work:
                    self.group(group, rows)

    def group(self, group: Group, rows: int) -> None:
        started = time.monotonic()
        with self.report.surviving(f"{group.name} at {rows:,}"), self._bench(rows) as bench:
            for result in group.results(bench):
                if isinstance(result, Race):
                    with self.report.surviving(f"{result.work} at {rows:,}"):
                        for row in racing.rows(bench, result, self.repeats, self.every_interface):
                            self.report.add(row)
                else:
                    self.report.add(result)
        if not sys.stdout.isatty():
            print(f"{group.name} at {rows:,} took {time.monotonic() - started:.0f} s", file=sys.stderr)

    def quality(self, names: list[str], data: Path) -> None:
        with self.report.section("Quality"):
            for name in names:
                with self.report.surviving(name), self._bench(0, data) as bench:
                    for score in importlib.import_module(f"benchmarks.quality.{name}").scores(bench):
                        self.report.add(_score_row(score))

    @contextmanager
    def _bench(self, rows: int, data: Path | None = None) -> Iterator[Bench]:
        """A group starts with no models and no files, whatever became of the one before."""
        if self._server.process.poll() is not None:
            self._server.restart()
        # Until it has answered once, the process that fits may still be starting.
        ok(fits.fit(self._server.http, "first", 0))
        threadpool_limits(self.threads)
        with tempfile.TemporaryDirectory() as scratch:
            bench = Bench(self._server, Path(scratch), rows, self.threads, data)
            for card in bench.get("/v1/models")["models"]:
                bench.forget(card["name"])
            yield bench


def _score_row(score: Score) -> Row:
    untuned, tuned = (f"{value:.4g} ({name})" for name, value in (score.untuned, score.tuned))
    row = {"Task": score.task, "Data": score.data, "Metric": score.metric, "recserve": f"{score.ours:.4g}"}
    return row | {"Fit, s": f"{score.seconds:.1f}", "Peer, untuned": untuned, "Peer, tuned": tuned}
