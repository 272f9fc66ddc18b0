import asyncio
import threading
from contextlib import closing
from types import SimpleNamespace

from recserve.service.live.events.group_commit import GroupCommit


def test_large_imports_behind_one_lock_leave_threads_for_other_recommenders():
    unlocked, large = threading.Event(), SimpleNamespace(block=range(10**8))

    def commit(name, uploads):
        if name == "slow":
            unlocked.wait()
        return [name]

    async def both(commits):
        # More than there are threads.
        waiting = [asyncio.create_task(commits.submit("slow", large)) for _ in range(64)]
        await asyncio.sleep(0)
        try:
            other = await asyncio.wait_for(commits.submit("other", large), 30)
        finally:
            unlocked.set()
        return [other, *await asyncio.gather(*waiting)]

    with closing(GroupCommit(commit)) as commits:
        assert asyncio.run(both(commits)) == ["other"] + ["slow"] * 64
