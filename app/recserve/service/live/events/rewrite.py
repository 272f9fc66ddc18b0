"""Replacing the stored blocks that a deletion or a merge changes, without keeping other writers waiting."""

from bisect import bisect
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager

from sqlalchemy import Connection

from recserve.service.live.events.block_writer import BLOCKS_AT_ONCE, Payloads
from recserve.store.events import logs
from recserve.store.events.edits import Span, joined_spans
from recserve.store.store import Store

Edited = Callable[[int, int], Payloads]
"""Gives the blocks that are to take the place of a span."""


class Rewrite:
    """The blocks of one edit. If they are many they are staged first, so that the commit only swaps them."""

    def __init__(self, store: Store, exits: ExitStack) -> None:
        self._store, self._database, self._exits = store, store.database, exits
        self.staged: list[int] = []
        """Its blocks that may be in the staging log: the new ones, and after the swap the old ones too."""
        self.linked: set[int] = set()
        """Those of them that leave the staging log if the edit commits."""
        self._ready: dict[Span, dict[int, int]] = {}
        """For each span that is staged, the ids of its new blocks by their starts."""

    def stage(self, spans: Sequence[Span], edited: Edited) -> None:
        """Those that are not staged yet, unless they are few. It needs no lock."""
        missing = [span for span in spans if span not in self._ready]
        if len(missing) <= BLOCKS_AT_ONCE:
            return
        if not self.staged:
            self.staged = self._exits.enter_context(self._store.staging.importing())
        for first in range(0, len(missing), BLOCKS_AT_ONCE):
            some = {span: dict(edited(*span)) for span in missing[first : first + BLOCKS_AT_ONCE]}
            payloads = [(None, payload) for blocks in some.values() for payload in blocks.values()]
            # The edit's own commit makes these durable too.
            with self._database.write(urgent=True, durable=False) as connection:
                ids = logs.append(connection, -self._database.instance_id, payloads)
            self.staged += ids
            self._ready |= {span: {start: ids.pop(0) for start in blocks} for span, blocks in some.items()}

    def outdate(self, spans: Iterable[Span]) -> None:
        """Give up what is staged for these, which another edit has changed since."""
        changed = joined_spans(spans)
        for first, end in list(self._ready):
            at = bisect(changed, first, key=lambda span: span[1])
            if at < len(changed) and changed[at][0] < end:
                del self._ready[first, end]

    def swap(self, connection: Connection, key: int, spans: Sequence[Span], edited: Edited) -> None:
        """Replace the block of each span, in the edit's transaction."""
        for first, end in spans:
            if (first, end) not in self._ready:
                logs.cut(connection, key, first, first)
                logs.append(connection, key, edited(first, end))
        if ready := [span for span in spans if span in self._ready]:
            instance_id = self._database.instance_id
            new = {start: id for span in ready for start, id in self._ready[span].items()}
            old = logs.unlink(connection, key, instance_id, [first for first, _ in ready])
            logs.link_staged(connection, key, instance_id, new)
            self.staged += old
            self.linked = set(new.values())


@contextmanager
def rewriting(store: Store) -> Iterator[Rewrite]:
    """Its end deletes the blocks that are left in the staging log."""
    with ExitStack() as exits:
        yield (rewrite := Rewrite(store, exits))
        rewrite.staged[:] = sorted(set(rewrite.staged) - rewrite.linked)
        logs.discard(store.database, -store.database.instance_id, rewrite.staged)
        rewrite.staged.clear()
