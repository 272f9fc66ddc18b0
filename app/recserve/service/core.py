"""The service's parts, put together, started and stopped."""

import logging
import os
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from recserve.kernels.pool import thread_count, use_threads
from recserve.service.background import BackgroundTasks
from recserve.service.credentials import Credentials
from recserve.service.failures import Failures
from recserve.service.jobs.manager import Jobs
from recserve.service.jobs.runner import Runner
from recserve.service.live.analytics import counts
from recserve.service.live.loading.stored import FAMILY_NAME
from recserve.service.live.manager import Recommenders
from recserve.service.live.rebuilds import REBUILDS
from recserve.service.live.refits import POLL_SECONDS, Refits
from recserve.service.memory import loaded_memory, release_free_memory, total_memory, within_memory
from recserve.service.models import Models, deleted
from recserve.service.registry import Registry
from recserve.service.threads import KeyedExecutor
from recserve.service.warming import warm_kernels
from recserve.settings import Settings
from recserve.store.events import logs, recommenders
from recserve.store.files import signatures
from recserve.store.shared_state import SharedState, WorkerField
from recserve.store.sql import queue
from recserve.store.store import Store

log = logging.getLogger("recserve")

_FLUSH_SECONDS, _CHECKPOINT_SECONDS, _SWEEP_SECONDS = 5, 300, 600
# A file this old that has no row is not about to get one.
_ORPHAN_SECONDS = 3600
_SPARE_PARSERS = 4


class Service:
    """Owns one process's store, registry, job queue, recommenders and thread pools. The API calls these directly.

    It has no lock, and each part describes its own.
    """

    def __init__(self, settings: Settings, shared_state: SharedState | None = None, *, serving: bool = True) -> None:
        """A service that is not `serving` queries only runs jobs, and keeps no model in memory."""
        use_threads(settings.threads)
        settings = self.settings = within_memory(settings, total_memory())
        self.store = Store.of(settings, shared_state)
        self.store.open()
        self.store.shared_state.own_fields[WorkerField.PID] = os.getpid()
        self.failures = Failures(self.store.shared_state)
        self.registry = Registry(self.store, loaded_memory(settings), serving)
        self.credentials = Credentials(self.store)
        self.jobs = Jobs(self.store, settings)
        self.recommenders = Recommenders(self.store, self.registry, self.failures)
        self.models = Models(
            self.store, self.registry, self.failures, settings.keep_versions, {FAMILY_NAME: self.recommenders}
        )
        self.runner = Runner(self.store, self.models, self.jobs, self.failures, settings)
        self.refits = Refits(self.store.database, self.jobs, self.runner.slots)
        self.compute = ThreadPoolExecutor(thread_count(), thread_name_prefix="query")
        """For queries too large to answer on the event loop."""
        self.lookups = KeyedExecutor(32, "lookup")
        """For what queries need from the store. Writes that wait for it must not use up these threads."""
        self.changes = KeyedExecutor(32, "change")
        """For changes to a model, which wait for its locks."""
        self.parsing = KeyedExecutor(thread_count() + _SPARE_PARSERS, "parse", share=thread_count() + 1)
        """For uploads of events and items. One recommender may use every core, and others still find a thread."""
        self._tasks = BackgroundTasks(self.failures)
        if self.store.shared_state.worker_id == 0 and not self.store.remote:
            # No other process is running yet, so whatever is unfinished was left by a crash.
            self._recover()
            recommenders.finish_deletions(self.store.database)
            self.store.sweep(age=None)

    def start(self) -> None:
        """Start taking jobs, and load what is slow to load. Requests work meanwhile, but may wait for it."""
        self.runner.start()
        self._start_background_tasks()
        if self.settings.warm and self.registry.serving:
            log.info("loading kernels; the first start compiles them, which takes a few minutes")
            warm_kernels()
            self.recommenders.open_largest()
            release_free_memory()

    @property
    def ready(self) -> bool:
        """Whether the whole server has warmed up, and this process too, and it is not stopping."""
        shared_state = self.store.shared_state
        return (
            bool(shared_state.worker_fields[0, WorkerField.READY] and shared_state.own_fields[WorkerField.READY])
            and not self.jobs.closed
        )

    def delete(self, name: str, purge: bool = False) -> None:
        for job in self.models.delete(name, purge):
            self.jobs.resolve(job.id, deleted(name))

    def close(self) -> None:
        self._tasks.stop()
        self.compute.shutdown(wait=False, cancel_futures=True)
        self.recommenders.close()
        self.store.close()

    def _start_background_tasks(self) -> None:
        tasks, live = self._tasks, self.recommenders
        shared_state, database = self.store.shared_state, self.store.database
        tasks.for_each(POLL_SECONDS, "refits", self._due_refits, self.refits.start)
        if self.registry.serving:
            tasks.for_each(1, "retention", live.with_expired_events, live.expire)
            tasks.for_each(_FLUSH_SECONDS, "compaction", live.mostly_deleted, live.reopen)
            tasks.for_each(_CHECKPOINT_SECONDS, "checkpoint", live.lacking_checkpoints, live.save_checkpoint)
        tasks.every(_FLUSH_SECONDS, "counts", live.counts.flush_all)
        tasks.every(_FLUSH_SECONDS, "credits", live.follow_credits)
        tasks.for_each(_FLUSH_SECONDS, "tested_versions", live.lacking_tested_versions, live.load_tested_versions)
        # Recommenders grow as they are written to.
        tasks.every(_FLUSH_SECONDS, "eviction", self.registry.evict)
        tasks.every(_FLUSH_SECONDS, "free_memory", release_free_memory)
        for rebuild in REBUILDS:
            tasks.for_each(1, rebuild.task, partial(live.awaiting, rebuild), partial(live.rebuild, rebuild))
        tasks.every(1, "file_removal", self.store.remove_pending)
        tasks.every(1, "import_removal", self.store.staging.tidy)
        tasks.every(1, "journal_wipe", database.finish_wipe)
        tasks.every(1, "job_endings", self.jobs.record_failures)
        tasks.every(_FLUSH_SECONDS, "hash_expiry", shared_state.erased.expire)
        if database.shared:
            tasks.every(1, "recovery", lambda: self._recover() if self._is_leader() else None)
            tasks.on_notification(shared_state, queue.TOPIC, 1, "jobs", self.jobs.poll)
            tasks.every(0.25, "progress", self.jobs.store_progress)
            tasks.for_each(0.5, "following_versions", self.registry.outdated, self.registry.refresh)
            tasks.for_each(0.5, "following_events", live.outdated, live.refresh)
            tasks.for_each(0.5, "loading_version", live.awaiting_versions, live.switch_to_awaited)
        if shared_state.worker_id == 0 and not self.runner.slots:
            tasks.every(1, "fit_workers", self.jobs.check_for_workers)
        if shared_state.worker_id == 0:
            tasks.every(_SWEEP_SECONDS, "event_sweep", partial(recommenders.finish_deletions, database))
            tasks.every(_SWEEP_SECONDS, "file_sweep", partial(self.store.sweep, _ORPHAN_SECONDS))
            tasks.every(_SWEEP_SECONDS, "token_sweep", self.credentials.remove_expired)
            tasks.every(signatures.RENEWAL_SECONDS, "signature", self.store.files.renew)
        else:
            tasks.on_notification(shared_state, counts.TOPIC, 1, "counts", live.counts.flush_if_asked)

    def _due_refits(self) -> list[str]:
        return self.refits.next_due() if self.refits.wants_poll() and self._is_leader() else []

    def _is_leader(self) -> bool:
        return bool(self.runner.slots) and self.store.database.is_leader()

    def _recover(self) -> None:
        self.jobs.recover()
        logs.undo_abandoned_imports(self.store.database)
