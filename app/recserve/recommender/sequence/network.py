"""The network's weights, its forward pass and its gradients."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from recserve.recommender.sequence.kernels import AGES, HEADS, INPUTS, KINDS, WIDTH, WINDOW

HIDDEN = 64
LENGTH = 7.0
"""Of the vector that the network gives for a history."""
_DECAYS = (0.05, 0.6, 0.88, 0.98)


class Activations(NamedTuple):
    """Each has a row for each example."""

    inputs: np.ndarray
    gates: np.ndarray
    hidden: np.ndarray
    scales: np.ndarray
    """What brought each output to its length."""
    outputs: np.ndarray


@dataclass(frozen=True, eq=False)
class Network:
    """A gated linear unit (Dauphin and others 2017) beside a linear layer, on weighted sums of item vectors.

    All arrays are float32. The product of its output with an item's vector is the log of that item's lift.
    """

    vectors: np.ndarray
    """[rows, WIDTH]. An item has one vector, both as an event of the history and as a candidate."""
    log_gains: np.ndarray
    """[WINDOW + AGES + KINDS, HEADS]: what an event's place, age and kind add to the log of its weight."""
    first: np.ndarray
    """[INPUTS, 2 * HIDDEN + WIDTH]: to the gates, to the values that they let through, and straight to the output."""
    second: np.ndarray
    """[HIDDEN, WIDTH]."""

    @classmethod
    def initial(cls, vectors: np.ndarray, random: np.random.Generator) -> Self:
        """Its heads forget at different speeds, and its output is near their sum."""
        log_gains = np.zeros((WINDOW + AGES + KINDS, HEADS), np.float32)
        log_gains[:WINDOW] = np.maximum(np.outer(np.arange(WINDOW), np.log(_DECAYS)), -12)
        first = random.standard_normal((INPUTS, 2 * HIDDEN + WIDTH), np.float32) / np.float32(INPUTS**0.5)
        first[:, 2 * HIDDEN :] *= 0.1
        first[: HEADS * WIDTH, 2 * HIDDEN :] += np.tile(np.eye(WIDTH, dtype=np.float32), (HEADS, 1)) / HEADS
        second = random.standard_normal((HIDDEN, WIDTH), np.float32) / np.float32(2 * HIDDEN**0.5)
        return cls(vectors, log_gains, first, second)

    def forward(self, inputs: np.ndarray) -> Activations:
        layer = inputs @ self.first
        gates = 0.5 + 0.5 * np.tanh(layer[:, :HIDDEN])
        hidden = gates * layer[:, HIDDEN : 2 * HIDDEN]
        outputs = hidden @ self.second + layer[:, 2 * HIDDEN :]
        scales = LENGTH / np.sqrt(np.vecdot(outputs, outputs)[:, None] + 1e-12)
        return Activations(inputs, gates, hidden, scales, outputs * scales)

    def backward(self, seen: Activations, by_outputs: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The gradients of the inputs, of `first` and of `second`, from that of the outputs."""
        along = np.vecdot(by_outputs, seen.outputs)[:, None] / LENGTH**2
        by_sum = (by_outputs - along * seen.outputs) * seen.scales
        by_hidden = by_sum @ self.second.T
        by_layer = np.hstack([by_hidden * seen.hidden * (2 - 2 * seen.gates), by_hidden * seen.gates, by_sum])
        return by_layer @ self.first.T, seen.inputs.T @ by_layer, seen.hidden.T @ by_sum

    def input_weights(self, seen: Activations, vector: np.ndarray) -> np.ndarray:
        """[INPUTS]: what each input of one example adds to its product with `vector`, with gates and scale held."""
        through = (self.second @ vector) * seen.gates[0]
        return self.first[:, HIDDEN:] @ np.concatenate([through, vector]) * seen.scales[0]
