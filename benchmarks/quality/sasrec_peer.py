"""Tune and run RecTools' SASRec. RecTools needs NumPy 1, so this script runs in an environment of its own.

It reads a JSON object from the file that its first argument names: `sequences` to train on and `histories` to recommend
for, each a list of lists of items, oldest first. It writes ten new items for each history to the second.
"""

import json
import logging
import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from pytorch_lightning import Trainer, seed_everything
from rectools.dataset import Dataset
from rectools.models import SASRecModel

Sequences = list[list[str]]

GRID = [{"dropout_rate": 0.2, "lr": 0.003}, {"dropout_rate": 0.4, "lr": 0.003}]
WINDOW, VALIDATED = 50, 3
EPOCHS_A_TURN, MOST_EPOCHS, PATIENCE = 5, 100, 2


def dataset(sequences: Sequences) -> Dataset:
    rows = [(user, item, at) for user, items in enumerate(sequences) for at, item in enumerate(items)]
    table = pd.DataFrame(rows, columns=["user_id", "item_id", "datetime"])
    return Dataset.construct(table.assign(datetime=pd.to_datetime(table.datetime, unit="s"), weight=1.0))


def windows(sequences: Sequences) -> Dataset:
    """RecTools trains on the end of each sequence alone, so a long one is cut into several."""
    return dataset([own[max(end - WINDOW - 1, 0) : end] for own in sequences for end in range(len(own), 1, -WINDOW)])


def trainer() -> Trainer:
    quiet = dict.fromkeys(["logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary"], False)
    return Trainer(accelerator="cpu", **quiet)


def new_model(settings: dict[str, float]) -> SASRecModel:
    seed_everything(0, verbose=False)
    return SASRecModel(
        n_factors=64, n_heads=2, session_max_len=WINDOW, batch_size=64, get_trainer_func=trainer, **settings
    )


def recommend(model: SASRecModel, histories: Sequences) -> Sequences:
    """A history with no item that the model knows gets an empty list."""
    users = [user for user, own in enumerate(histories) if own]
    found = model.recommend(users, dataset(histories), k=10, filter_viewed=True, on_unsupported_targets="ignore")
    lists = found.groupby("user_id").item_id.agg(list)
    return [lists.get(user, []) for user in range(len(histories))]


def tune(sequences: Sequences) -> tuple[dict[str, float], int]:
    """The settings and the number of epochs that best predict the last few items of the sequences."""
    stops = [max(len(own) - VALIDATED, 2) for own in sequences]
    train = windows([own[:stop] for own, stop in zip(sequences, stops, strict=True)])
    cases = [(own[:at], own[at]) for own, stop in zip(sequences, stops, strict=True) for at in range(stop, len(own))]
    results = []
    for settings in GRID:
        model, scores = new_model(settings), list[float]()
        while len(scores) * EPOCHS_A_TURN < MOST_EPOCHS and len(scores) - np.argmax([-1, *scores]) < PATIENCE:
            model.fit_partial(train, EPOCHS_A_TURN, EPOCHS_A_TURN)
            pairs = zip(recommend(model, [history for history, _ in cases]), cases, strict=True)
            scores.append(sum(1 / np.log2(own.index(item) + 2) for own, (_, item) in pairs if item in own) / len(cases))
            print(f"SASRec {settings}, {len(scores) * EPOCHS_A_TURN} epochs: {scores[-1]:.4f}", file=sys.stderr)
        results.append((max(scores), settings, EPOCHS_A_TURN * (int(np.argmax(scores)) + 1)))
    return max(results, key=lambda result: result[0])[1:]


def main() -> None:
    warnings.simplefilter("ignore")
    logging.disable(logging.INFO)
    asked = json.loads(Path(sys.argv[1]).read_text())
    settings, epochs = tune(asked["sequences"])
    model = new_model(settings)
    model.fit_partial(windows(asked["sequences"]), epochs, epochs)
    Path(sys.argv[2]).write_text(json.dumps(recommend(model, asked["histories"])))


if __name__ == "__main__":
    main()
