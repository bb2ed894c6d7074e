"""A network over the evidence: a linear term plus one hidden layer, taught by Adagrad.

`fused` has two. One learns from interactions which item of a shortlist comes next. The other learns from
shown slots whatever the bandit's own layer leaves unexplained. Unit 0 has no floor, which makes it the linear
term. The `bias` column is the only bias, so an output splits exactly among the columns.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from stream_hucb.kernels.hashing import text_key
from stream_hucb.kernels.jit import Singles, entry_point, inlined, kernel
from stream_hucb.kernels.store import zeros
from stream_hucb.kernels.vectors import ROWS, dot, multiply, raise_to
from stream_hucb.policies.fused.workspace import UNITS, Workspace, in_question

_FIRST_SQUARES, _FIRST_SCALE = np.float32(1.0), 0.2
# Adagrad's sums lose this share at each step, so that a network never stops following a change.
_FORGOTTEN = np.float32(2e-5)
# A softmax says nothing of the level of its inputs. This much of a Poisson loss makes them log-chances.
_CALIBRATION = 0.3
# The log-chance of any one item of a shortlist before anything is learned, less the bandit's prior for it.
_OFFSET = -3.0


class Network(NamedTuple):
    first: int  # the first column that it reads; it reads all the rest
    inputs: int
    rate: float
    # [input, unit], padded with rows of zeros. The last row weighs the units.
    weights: Singles
    squares: Singles  # Adagrad's sums
    floors: Singles  # [unit]
    gradient: Singles  # scratch


def new_network(columns: Sequence[str], first: int, rate: float) -> Network:
    inputs = len(columns) - first
    weights, squares, gradient = zeros((3, -(-inputs // ROWS) * ROWS + 1, UNITS), np.float32)
    for row, name in enumerate(columns[first:]):
        weights[row, 1:] = np.random.default_rng(text_key(name, 0)).normal(0, _FIRST_SCALE, UNITS - 1)
    weights[-1, 0], squares[:] = 1, _FIRST_SQUARES
    floors = np.array([-np.inf] + [0] * (UNITS - 1), np.float32)
    return Network(first, inputs, rate, weights, squares, floors, gradient)


def network_state(network: Network, columns: Sequence[str]) -> dict[str, Any]:
    rows = [*range(network.inputs), -1]
    return {
        "inputs": columns[network.first :],
        "weights": network.weights[rows],
        "squares": network.squares[rows],
    }


def restore_network(network: Network, columns: Sequence[str], state: Mapping[str, Any]) -> None:
    """A column that the state lacks starts with no effect."""
    network.weights[:] = 0
    stored = {name: row for row, name in enumerate(state["inputs"])}
    pairs = [(row, stored[name]) for row, name in enumerate(columns[network.first :]) if name in stored]
    rows, sources = np.transpose([*pairs, (-1, -1)])
    network.weights[rows], network.squares[rows] = state["weights"][sources], state["squares"][sources]


def fade_network(network: Network, keep: float) -> None:
    network.weights[:-1, 0] *= keep
    network.weights[-1, 1:] *= keep


def shares(network: Network, table: Singles) -> Singles:
    """[place, input]: what each column adds to the output."""
    inputs, weights = (
        table[:, network.first : network.first + network.inputs],
        network.weights[: network.inputs],
    )
    return inputs * (((inputs @ weights > network.floors) * network.weights[-1]) @ weights.T)  # type: ignore[no-any-return]


@kernel
def forward(network: Network, work: Workspace, count: int) -> None:
    """Fill the hidden layer of the first `count` places."""
    for place in range(0, count, ROWS):
        multiply(work.units[place:], work.table[place:, network.first :], network.weights[: network.inputs])
    for place in range(count):
        raise_to(work.units[place], network.floors)


@inlined
def output(network: Network, work: Workspace, place: int) -> float:
    return float(dot(work.units[place], network.weights[len(network.weights) - 1]))


@kernel
def backward(network: Network, work: Workspace, errors: Singles) -> None:
    """One step that raises each place's output as far as its error asks. `forward` comes first."""
    gradient, last = network.gradient, len(network.weights) - 1
    outer, change = network.weights[last], gradient[last]
    change[:] = 0
    for place, error in enumerate(errors):
        levels, inner = work.units[place], work.gradients[place]
        for unit in range(len(levels)):
            change[unit] += error * levels[unit]
            inner[unit] = error * outer[unit] if levels[unit] > network.floors[unit] else np.float32(0)
    change[0] = 0
    columns = work.table[:, network.first :].T
    for row in range(0, network.inputs, ROWS):
        multiply(gradient[row:], columns[row:], work.gradients[: len(errors)])
    gradient[network.inputs : last] = 0
    weights, squares, steps = network.weights.reshape(-1), network.squares.reshape(-1), gradient.reshape(-1)
    rate = np.float32(network.rate)
    for index in range(len(steps)):
        step = steps[index]
        squares[index] += step * step + _FORGOTTEN * (_FIRST_SQUARES - squares[index])
        weights[index] += rate * step / np.sqrt(squares[index])


@entry_point
def learn_next(network: Network, work: Workspace, priors: Singles, chosen: int) -> None:
    """Of the items in question this one came next, or none of them did. It learns on top of the `priors`."""
    items = in_question(work)
    forward(network, work, len(items))
    errors, total, found = work.common[: len(items)], 1e-30, 0.0
    for place, item in enumerate(items):
        level = output(network, work, place) + dot(priors, work.table[place]) + _OFFSET
        errors[place] = np.exp(np.float32(min(level, 30.0)))
        total, found = total + errors[place], found + (item == chosen)
    scale = (found + _CALIBRATION * (min(total, 4.0) - found)) / total
    for place, item in enumerate(items):
        errors[place] = (item == chosen) - scale * errors[place]
    backward(network, work, errors)
