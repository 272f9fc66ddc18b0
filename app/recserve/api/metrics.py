"""Prometheus metrics of all of a server's processes. Of what callers choose, only models' names are labels."""

import time
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from typing import Any

import numpy as np
import psutil
from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector
from prometheus_client.samples import Sample
from prometheus_client.utils import floatToGoString

from recserve.service.core import Service
from recserve.store.outage import Outage
from recserve.store.shared_state import WorkerField

_BUCKETS = (0.00025, 0.001, 0.0025, 0.01, 0.025, 0.1, 0.25, 1, 2.5, 10, 60, 600, float("inf"))
# A series is a row of the process's tallies: its operation counted from 1, its status, its seconds, and the buckets.
_SECONDS, _FIRST_BUCKET = 2, 3
_WIDTH = _FIRST_BUCKET + len(_BUCKETS)


class _Unnamed(Collector):
    """For a key that may not list the models: one series for them all, with the sum of counters and the top gauge."""

    def __init__(self, named: Collector) -> None:
        self._named = named

    def collect(self) -> Iterator[Metric]:
        for metric in self._named.collect():
            if metric.samples and "model" in metric.samples[0].labels:
                combine, groups = sum if metric.type == "counter" else max, defaultdict(list)
                for sample in metric.samples:
                    groups[sample.name, tuple((sample.labels | {"model": ""}).items())].append(sample.value)
                metric.samples = [Sample(name, dict(labels), combine(each)) for (name, labels), each in groups.items()]
            yield metric


class Metrics(Collector):
    def __init__(self, service: Service, operations: Sequence[str]) -> None:
        self._service, self._shared_state = service, service.store.shared_state
        self._operations = ["", "other", *operations]
        # A worker that replaces another goes on from its counts.
        self._rows: dict[tuple[str, int], Any] = {
            key: row.data for key, row in self._series(self._shared_state.worker_id)
        }

    def observe(self, operation: str, status: int, seconds: float) -> None:
        if (row := self._rows.get((operation, status))) is None:
            row = self._rows[operation, status] = self._table(self._shared_state.worker_id)[len(self._rows)].data
            row[1], row[0] = float(status), float(self._operations.index(operation))
        row[_SECONDS] += seconds
        row[_FIRST_BUCKET + bisect_left(_BUCKETS, seconds)] += 1

    def collect(self) -> Iterator[Metric]:
        yield from self._requests()
        self._service.registry.publish_size()
        totals = self._shared_state.worker_fields.sum(axis=0)
        ended = CounterMetricFamily("recserve_jobs", "Fits that ran, by how they ended.", labels=("state",))
        for state in (WorkerField.SUCCEEDED, WorkerField.FAILED, WorkerField.CANCELLED):
            ended.add_metric((state.name.lower(),), totals[state])
        yield ended
        reachable = False
        with suppress(Outage):
            unfinished, reachable = len(self._service.jobs.unfinished()), True
            yield GaugeMetricFamily("recserve_jobs_unfinished", "Fits queued or running.", unfinished)
            yield from self._models()
        yield from self._background()
        yield GaugeMetricFamily("recserve_database_up", "Whether the database can be read.", reachable)
        yield GaugeMetricFamily(
            "recserve_loaded_models", "In memory, summed over workers.", totals[WorkerField.LOADED_MODELS]
        )
        yield GaugeMetricFamily("recserve_loaded_model_bytes", "Their size.", totals[WorkerField.LOADED_BYTES])
        yield from self._usage()

    def render(self, names_models: bool) -> bytes:
        return generate_latest(self if names_models else _Unnamed(self))

    def _requests(self) -> Iterator[Metric]:
        sums: dict[tuple[str, int], np.ndarray] = defaultdict(lambda: np.zeros(_WIDTH))
        for worker_id in range(self._shared_state.workers + 1):
            for key, row in self._series(worker_id):
                sums[key] += row
        labels = "operation", "status"
        latency = HistogramMetricFamily("recserve_request_seconds", "Time from request to answer.", labels=labels)
        requests = CounterMetricFamily("recserve_requests", "Requests answered.", labels=labels)
        for (operation, status), row in sums.items():
            counts = row[_FIRST_BUCKET:].cumsum()
            buckets = list(zip(map(floatToGoString, _BUCKETS), counts, strict=True))
            latency.add_metric((operation, str(status)), buckets, row[_SECONDS])
            requests.add_metric((operation, str(status)), counts[-1])
        yield from (latency, requests)

    def _models(self) -> Iterator[Metric]:
        ages = GaugeMetricFamily("recserve_model_age_seconds", "Since the live version was made.", labels=("model",))
        failed = CounterMetricFamily("recserve_fit_failures", "Refits and 202 fits that failed.", labels=("model",))
        for name, (created_at, failures) in self._service.models.health().items():
            ages.add_metric((name,), time.time() - datetime.fromisoformat(created_at).timestamp())
            failed.add_metric((name,), failures)
        yield from (ages, failed)

    def _background(self) -> Iterator[Metric]:
        labels = "task", "model"
        counts = CounterMetricFamily("recserve_background_failures", "Failures of background tasks.", labels=labels)
        failing = GaugeMetricFamily("recserve_background_failing", "Whether the last attempt failed.", labels=labels)
        for each in self._service.failures.all():
            counts.add_metric((each.task, each.model), each.count)
            failing.add_metric((each.task, each.model), each.current)
        yield from (counts, failing)

    def _usage(self) -> Iterator[Metric]:
        memory, seconds = 0, 0.0
        for pid in filter(None, self._shared_state.worker_fields[:, WorkerField.PID].tolist()):
            with suppress(psutil.NoSuchProcess):
                process = psutil.Process(int(pid))
                memory, seconds = memory + process.memory_info().rss, seconds + sum(process.cpu_times()[:2])
        yield GaugeMetricFamily("process_resident_memory_bytes", "Memory, without that of fits.", memory)
        yield CounterMetricFamily("process_cpu_seconds", "Processor time, without that of fits.", seconds)

    def _table(self, worker_id: int) -> np.ndarray:
        return self._shared_state.request_counts[worker_id].reshape(-1, _WIDTH)

    def _series(self, worker_id: int) -> Iterator[tuple[tuple[str, int], np.ndarray]]:
        for row in self._table(worker_id):
            if not row[0]:
                return
            yield (self._operations[int(row[0])], int(row[1])), row
