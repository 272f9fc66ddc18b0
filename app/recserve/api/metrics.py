"""Prometheus metrics of all of a server's processes. Of what callers choose, only models' names are labels."""

import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from functools import cache

import psutil
from prometheus_client import Histogram, disable_created_metrics, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.multiprocess import MultiProcessCollector
from prometheus_client.registry import Collector
from prometheus_client.samples import Sample

from recserve.service.core import Service
from recserve.store.outage import Outage
from recserve.store.shared_state import WorkerField

_BUCKETS = (0.00025, 0.001, 0.0025, 0.01, 0.025, 0.1, 0.25, 1, 2.5, 10, 60, 600, float("inf"))
_LABELS = "operation", "status"


class _WithoutModelNames(Collector):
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
    """Owns the histogram of requests, and reads all other metrics from the service when they are scraped.

    The event loop calls `observe`, and any thread may call `render`. With workers, prometheus-client's multiprocess
    mode adds up their histograms; `server/workers.py` turns it on.
    """

    def __init__(self, service: Service) -> None:
        self._service, self._shared_state = service, service.store.shared_state
        # Multiprocess mode has no `_created` series, and one process should give the same metrics.
        disable_created_metrics()
        latency = Histogram(
            "recserve_request_seconds", "Time from request to answer.", _LABELS, buckets=_BUCKETS, registry=None
        )
        self._series = cache(latency.labels)
        self._latency = MultiProcessCollector(None) if self._shared_state.workers else latency

    def observe(self, operation: str, status: int, seconds: float) -> None:
        self._series(operation, status).observe(seconds)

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
        return generate_latest(self if names_models else _WithoutModelNames(self))

    def _requests(self) -> Iterator[Metric]:
        requests = CounterMetricFamily("recserve_requests", "Requests answered.", labels=_LABELS)
        for latency in self._latency.collect():
            yield latency
            for sample in latency.samples:
                if sample.name.endswith("_count"):
                    requests.add_metric([sample.labels[label] for label in _LABELS], sample.value)
        yield requests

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
