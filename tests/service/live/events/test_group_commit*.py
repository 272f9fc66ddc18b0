import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

from recserve.service.live.events.group_commit import Commits


def test_large_imports_behind_one_lock_leave_threads_for_other_recommenders():
    unlocked, large = threading.Event(), SimpleNamespace(block=range(10**8))

    def when_unlocked(uploads):
        unlocked.wait()
        return ["slow"]

    async def both(threads):
        slow = Commits(threads)
        waiting = [asyncio.create_task(slow.submit(large, when_unlocked)) for _ in range(8)]
        await asyncio.sleep(0)
        try:
            other = await asyncio.wait_for(Commits(threads).submit(large, lambda uploads: ["other"]), 30)
        finally:
            unlocked.set()
        return [other, *await asyncio.gather(*waiting)]

    with ThreadPoolExecutor(4) as threads:
        assert asyncio.run(both(threads)) == ["other"] + ["slow"] * 8
