"""Which requests of a group, and which of their events, go into the log. The caller holds the write lock."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from recserve.errors import Conflict, Invalid, RecserveError
from recserve.service.live.events.group_commit import Outcome
from recserve.service.live.events.reimports import check_duplicates, check_reading
from recserve.service.live.events.tables import Upload, check_event_names
from recserve.service.live.snapshot import Snapshot
from recserve.store.events.blocks import RECORD, Block, raw
from recserve.store.events.imports import Fingerprint

EarlierImports = Callable[[int], dict[int, dict[str, int]]]
"""From a table's digest to `imports.of_table`."""


@dataclass
class Admission:
    """A group's new events, placed in the log but not yet stored. The dicts are keyed by import."""

    block: Block
    """The events of the requests that were neither refused nor known by their key."""
    fresh: np.ndarray
    """Which of them are no duplicates."""
    records: np.ndarray
    """Those, in the log."""
    unknown: dict[str, int]
    """The numbers of the items that the catalogue lacks."""
    accepted: dict[int, int] = field(default_factory=dict)
    notes: dict[int, list[str]] = field(default_factory=dict)
    refused: dict[int, RecserveError] = field(default_factory=dict)
    fingerprints: dict[int, Fingerprint] = field(default_factory=dict)
    """Of the tables that add events, and have not been read in this way before."""
    duplicates: int = 0

    def outcome(self, upload: Upload, revision: int) -> Outcome:
        """Of several equal requests with one key, the first to ask is told that it added the events."""
        id = upload.import_id
        return self.refused.get(id) or upload.receipt(self.accepted.pop(id, 0), revision, self.notes.get(id, ()))


def admit(snapshot: Snapshot, uploads: Sequence[Upload], earlier_imports: EarlierImports) -> Admission:
    known = snapshot.log.keyed_imports() if any(upload.import_id % 2 for upload in uploads) else ()
    new = {upload.import_id: upload for upload in uploads if upload.import_id not in known}
    refused: dict[int, RecserveError] = {}
    fingerprints = {}
    for id, upload in new.items():
        try:
            # The settings may have changed while the request was being read.
            check_event_names(upload.block.texts["event"], snapshot.settings, "The request")
            if fingerprint := upload.fingerprint:
                earlier = earlier_imports(fingerprint.digest)
                check_reading(upload, earlier, snapshot.log)
                if fingerprint.roles not in earlier.values():
                    fingerprints[id] = fingerprint
        except (Invalid, Conflict) as refusal:
            refused[id] = refusal
    # A request that its duplicates rule out has been placed by then, so the others are placed again without it.
    while (admission := _place(snapshot, [upload for id, upload in new.items() if id not in refused])).refused:
        refused |= admission.refused
    admission.refused = refused
    admission.fingerprints = {id: each for id, each in fingerprints.items() if admission.accepted.get(id)}
    sent = sum(len(upload.block) for upload in uploads if upload.import_id not in refused)
    admission.duplicates = sent - len(admission.records)
    return admission


def _place(snapshot: Snapshot, uploads: list[Upload]) -> Admission:
    log, block, unknown = snapshot.log, Block.joined([upload.block for upload in uploads]), dict[str, int]()
    items = snapshot.catalogue.number(block.texts["item"], unknown)
    log.retract()
    log.place(block, items)
    twins, records = log.drop_duplicates()
    admission = Admission(block, twins < 0, records, unknown)
    admission.accepted = {upload.import_id: len(upload.block) for upload in uploads}
    if len(records) < len(block):
        rows = np.flatnonzero(twins >= 0)
        sent, stored = log.numbered(raw(block.records)[rows].view(RECORD), block, items), log.take(twins[rows])
        ends = rows.searchsorted(np.cumsum(list(admission.accepted.values()))).tolist()
        for upload, start, end in zip(uploads, [0, *ends], ends, strict=False):
            admission.accepted[upload.import_id] -= end - start
            try:
                if end > start:
                    admission.notes[upload.import_id] = check_duplicates(upload, sent[start:end], stored[start:end])
            except Conflict as refusal:
                admission.refused[upload.import_id] = refusal
    return admission
