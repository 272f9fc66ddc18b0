"""What a Dask worker runs."""

from pkgutil import resolve_name

from distributed import Reschedule, get_worker

from recserve.distributed.cluster.tasks import PROGRESS_TOPIC, Task, TaskResult, deserialize, release
from recserve.errors import RecserveError, TooLarge, Unavailable
from recserve.kernels.progress import Progress, Throttled

_MORE_MEMORY = "the `--memory-limit` of the Dask workers"


def run_task(task: Task, *dependencies: TaskResult) -> TaskResult:
    """A server of another release may call this too, and can only be told so while its name and arguments stay."""
    worker = get_worker()
    if task.release != release():
        return TaskResult(
            error=wrong_release(f"The Dask worker at {worker.address}", f"recserve {release()}", task.release)
        )
    progress = Progress(_Reporter(), worker.memory_manager.memory_limit, memory_setting=_MORE_MEMORY)
    try:
        resolve_name(task.initializer)()
        function, arguments = deserialize(task, dependencies, progress)
        return TaskResult(function(*arguments))
    except RecserveError as error:
        # A new error, since the traceback of this one holds all the data.
        return TaskResult(error=type(error)(error.detail, error.code))
    except MemoryError:
        return TaskResult(error=TooLarge(f"A Dask worker ran out of memory. Send less data, or raise {_MORE_MEMORY}."))


def wrong_release(who: str, found: str, wanted: str) -> Unavailable:
    return Unavailable(
        f"{who} has {found}, and this server has recserve {wanted}. "
        "Give the scheduler and every worker the server's release, with its `dask` extra.",
        "cluster_version",
    )


class _Reporter:
    """Publishes a task's progress a few times a second, and stops the task once nobody wants its result."""

    def __init__(self) -> None:
        self._worker = get_worker()
        self._task = self._worker.state.tasks[self._worker.get_current_task()]
        self._publish = Throttled(self._log)

    def __call__(self, fraction: float, stage: str) -> None:
        # The scheduler cancels the tasks of a client that leaves or is killed, but cannot stop a running thread.
        if self._task.state == "cancelled":
            # Unlike any other exception, this is right even if the task is wanted again by the time it has stopped.
            raise Reschedule
        self._publish(fraction, stage)

    def _log(self, fraction: float, stage: str) -> None:
        self._worker.log_event(PROGRESS_TOPIC, [self._task.key, float(fraction), stage])
