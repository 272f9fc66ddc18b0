"""Which requests of a group, and which of their events, go into the log. The caller holds the replica lock."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from recserve.errors import Conflict, Invalid, RecserveError
from recserve.recommender.state.events import copy_records
from recserve.schemas.live.recommender_data import RecommenderImport
from recserve.service.live.events.log import EventLog
from recserve.service.live.events.reimports import check_duplicates, check_reading
from recserve.service.live.events.tables import Upload, check_event_names
from recserve.service.live.items import matching
from recserve.service.live.snapshot import Snapshot
from recserve.store.events.blocks import Block
from recserve.store.events.imports import Fingerprint

EarlierImports = Callable[[int], dict[int, dict[str, int]]]
"""From a table's digest to `imports.of_table`."""
Outcome = RecommenderImport | RecserveError
"""Of one request in a group, which may be refused while the others are stored."""


def receipt_of(outcome: Outcome) -> RecommenderImport:
    if isinstance(outcome, RecserveError):
        raise outcome
    return outcome


@dataclass
class Admission:
    """A group's new events, staged in the log but not yet stored. The dicts are keyed by import."""

    block: Block
    """The events of the requests that were neither refused nor known by their key."""
    is_new: np.ndarray
    """Which of them are no duplicates."""
    records: np.ndarray
    """Those, as the log staged them."""
    new_items: dict[str, int]
    """The numbers of the items that the catalogue lacks."""
    accepted: dict[int, int] = field(default_factory=dict)
    notes: dict[int, list[str]] = field(default_factory=dict)
    refused: dict[int, RecserveError] = field(default_factory=dict)
    fingerprints: dict[int, Fingerprint] = field(default_factory=dict)
    """Of the tables that add events, and have not been read in this way before."""
    duplicates: int = 0

    def outcome(self, upload: Upload, after: Snapshot) -> Outcome:
        """Of several equal requests with one key, the first to ask is told that it added the events."""
        id = upload.import_id
        if id in self.refused:
            return self.refused[id]
        notes = self.notes.get(id, []) + matching.of_events(after.catalogue, upload.block.texts["item"], upload.columns)
        return upload.receipt(self.accepted.pop(id, 0), after.revision, notes)


def admit(snapshot: Snapshot, log: EventLog, uploads: Sequence[Upload], earlier_imports: EarlierImports) -> Admission:
    known = log.keyed_imports(snapshot.log) if any(upload.import_id % 2 for upload in uploads) else {}
    new = {upload.import_id: upload for upload in uploads if not known.get(upload.import_id)}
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
    # A request that is refused for its duplicates has been staged by then, so the others are staged again without it.
    while (admission := _stage(snapshot, log, [upload for id, upload in new.items() if id not in refused])).refused:
        refused |= admission.refused
    admission.refused = refused
    admission.fingerprints = {id: each for id, each in fingerprints.items() if admission.accepted.get(id)}
    sent = sum(len(upload.block) for upload in uploads if upload.import_id not in refused)
    admission.duplicates = sent - len(admission.records)
    return admission


def _stage(snapshot: Snapshot, log: EventLog, uploads: list[Upload]) -> Admission:
    block, new_items = Block.joined([upload.block for upload in uploads]), dict[str, int]()
    items = snapshot.catalogue.number(block.texts["item"], new_items)
    staged = log.stage(block, items)
    is_new, records, stored = log.drop_duplicates(staged)
    admission = Admission(block, is_new, records, new_items)
    admission.accepted = {upload.import_id: len(upload.block) for upload in uploads}
    if len(records) < len(block):
        rows = np.flatnonzero(~is_new)
        sent = copy_records(staged, rows)
        ends = rows.searchsorted(np.cumsum(list(admission.accepted.values()))).tolist()
        for upload, start, end in zip(uploads, [0, *ends], ends, strict=False):
            admission.accepted[upload.import_id] -= end - start
            try:
                if end > start:
                    admission.notes[upload.import_id] = check_duplicates(upload, sent[start:end], stored[start:end])
            except Conflict as refusal:
                admission.refused[upload.import_id] = refusal
    return admission
