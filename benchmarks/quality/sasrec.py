"""SASRec (Kang and McAuley 2018) as a peer. It takes part if RECTOOLS_PYTHON names a Python that has RecTools."""

import json
import os
import subprocess
from pathlib import Path

import polars as pl

from benchmarks.harness import Bench
from benchmarks.peers.als_peers import Lists

NAME = "RecTools SASRec"
PYTHON = os.environ.get("RECTOOLS_PYTHON")


def sequences(events: pl.DataFrame) -> Lists:
    """Each user's items, from events in time order."""
    ids = events.select(pl.col("user", "item").cast(pl.String))
    return dict(ids.group_by("user", maintain_order=True).agg("item").iter_rows())


def lists(bench: Bench, train: pl.DataFrame, histories: Lists) -> Lists:
    """Ten new items for each history, from a model that was tuned and fitted on the events of `train`."""
    # An export's order within one time is often that of the ids, which a model would learn.
    train = train.sample(fraction=1, shuffle=True, seed=0).sort("timestamp", maintain_order=True)
    asked, answered = bench.scratch / "sasrec-asked.json", bench.scratch / "sasrec-answered.json"
    asked.write_text(json.dumps({"sequences": list(sequences(train).values()), "histories": list(histories.values())}))
    script = Path(__file__).with_name("sasrec_peer.py")
    environment = os.environ | {"OMP_NUM_THREADS": str(bench.threads)}
    subprocess.run([str(PYTHON), "-I", script, asked, answered], check=True, env=environment)
    return dict(zip(histories, json.loads(answered.read_text()), strict=True))
