"""The network over the evidence: one hidden layer that two heads share, taught by Adagrad.

The NEXT_ITEM head learns from interactions which item of a shortlist comes next. The SLATE head learns from
shown slots whatever the bandit's own layer leaves unexplained. Each head also has one unit with no threshold,
which makes a linear term. The `bias` column is the only bias, so an output splits exactly among the columns.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from stream_hucb.kernels.hashing import text_key
from stream_hucb.kernels.jit import Singles, entry_point, inlined, kernel
from stream_hucb.kernels.knob import knob
from stream_hucb.kernels.store import zeros
from stream_hucb.kernels.vectors import ROWS, WIDTH, dot, multiply
from stream_hucb.policies.fused.columns import Layout
from stream_hucb.policies.fused.workspace import Workspace, in_question

NEXT_ITEM, SLATE = range(2)
_RATES = (knob("rateA", 0.05), knob("rateB", 0.02))
_FIRST_SQUARES = knob("acc", 1.0)
_FIRST_SCALE = knob("init", 0.25)
# Adagrad's sums lose this share at each step, so that the network never stops following a change.
_FORGOTTEN = np.float32(knob("forgot", 2e-5))
# A softmax says nothing of the level of its inputs. This much of a Poisson loss makes them log-chances.
_CALIBRATION = knob("calib", 0.3)
# The log-chance of any one item of a shortlist before anything is learned, less the bandit's prior for it.
_OFFSET = -3.0


class NetworkArrays(NamedTuple):
    first: int  # the first column that it reads
    inputs: int
    # [input, unit], padded with rows of zeros. The last two rows are the heads.
    weights: Singles
    squares: Singles  # [head, row, unit]: Adagrad's sums
    floors: Singles  # [unit]: 0, or no floor at all
    priors: Singles  # [column]: the bandit's prior weights, on top of which NEXT_ITEM learns
    gradient: Singles  # scratch


def new_network(layout: Layout) -> NetworkArrays:
    inputs = layout.columns[layout.first_input :]
    rows = -(-len(inputs) // ROWS) * ROWS + 2
    weights, squares = zeros((rows, WIDTH), np.float32), zeros((2, rows, WIDTH), np.float32)
    for row, each in enumerate(inputs):
        weights[row, 2:] = np.random.default_rng(text_key(each.name, 0)).normal(0, _FIRST_SCALE, WIDTH - 2)
    weights[-2:, :2], squares[:] = np.eye(2), _FIRST_SQUARES
    floors = np.array([-np.inf] * 2 + [0] * (WIDTH - 2), np.float32)
    priors = zeros((-(-len(layout.columns) // 8) * 8,), np.float32)
    priors[layout.first_input : len(layout.columns)] = [each.column.mean for each in inputs]
    return NetworkArrays(
        layout.first_input, len(inputs), weights, squares, floors, priors, zeros(weights.shape, np.float32)
    )


def network_state(network: NetworkArrays, layout: Layout) -> dict[str, Any]:
    rows = [*range(network.inputs), -2, -1]
    return {
        "inputs": layout.names[network.first :],
        "weights": network.weights[rows],
        "squares": network.squares[:, rows],
    }


def restore_network(network: NetworkArrays, layout: Layout, state: Mapping[str, Any]) -> None:
    """A column that the state lacks starts with no effect."""
    network.weights[:] = 0
    stored = {name: row for row, name in enumerate(state["inputs"])}
    pairs = [(row, stored[name]) for row, name in enumerate(layout.names[network.first :]) if name in stored]
    rows, sources = np.transpose([*pairs, (-2, -2), (-1, -1)])
    network.weights[rows], network.squares[:, rows] = state["weights"][sources], state["squares"][:, sources]


@kernel
def forward(network: NetworkArrays, work: Workspace, count: int) -> None:
    """Fill the hidden layer of the first `count` places."""
    for place in range(0, count, ROWS):
        multiply(work.units[place:], work.table[place:, network.first :], network.weights[: network.inputs])
    for place in range(count):
        for unit in range(WIDTH):
            work.units[place, unit] = max(work.units[place, unit], network.floors[unit])


@inlined
def output(network: NetworkArrays, work: Workspace, head: int, place: int) -> float:
    return float(dot(work.units[place], network.weights[len(network.weights) - 2 + head]))


@kernel
def backward(network: NetworkArrays, work: Workspace, head: int, errors: Singles) -> None:
    """One step that raises each place's output as far as its error asks."""
    gradient, last = network.gradient, len(network.weights) - 2 + head
    gradient[len(gradient) - 2 :] = 0
    for place, error in enumerate(errors):
        for unit in range(WIDTH):
            level = work.units[place, unit]
            gradient[last, unit] += error * level
            passes = level > network.floors[unit]
            work.gradients[place, unit] = error * network.weights[last, unit] if passes else 0
    gradient[last, :2] = 0
    columns = work.table[:, network.first :].T
    for row in range(0, network.inputs, ROWS):
        multiply(gradient[row:], columns[row:], work.gradients[: len(errors)])
    gradient[network.inputs : len(gradient) - 2] = 0
    weights, squares, steps = (
        network.weights.reshape(-1),
        network.squares[head].reshape(-1),
        gradient.reshape(-1),
    )
    rate = np.float32(_RATES[head])
    for index in range(len(steps)):
        squares[index] += steps[index] * steps[index] + _FORGOTTEN * (
            np.float32(_FIRST_SQUARES) - squares[index]
        )
        weights[index] += rate * steps[index] / np.sqrt(squares[index])


@entry_point
def learn_next(network: NetworkArrays, work: Workspace, bounds: Singles, chosen: int, weight: float) -> None:
    """Of the items in question this one came next, or none of them did."""
    items = in_question(work)
    clip(work, bounds, len(items))
    forward(network, work, len(items))
    errors, total, found = work.common[: len(items)], 1e-30, 0.0
    for place, item in enumerate(items):
        level = output(network, work, NEXT_ITEM, place) + dot(network.priors, work.table[place]) + _OFFSET
        errors[place] = np.exp(min(level, 30.0))
        total, found = total + errors[place], found + (item == chosen)
    scale = (found + _CALIBRATION * (min(total, 4.0) - found)) / total
    for place, item in enumerate(items):
        errors[place] = weight * ((item == chosen) - scale * errors[place])
    backward(network, work, NEXT_ITEM, errors)


@inlined
def clip(work: Workspace, bounds: Singles, count: int) -> None:
    for place in range(count):
        for column in range(len(bounds)):
            work.table[place, column] = min(max(work.table[place, column], -bounds[column]), bounds[column])


def shares(network: NetworkArrays, table: Singles, units: Singles, head: int) -> Singles:
    """[place, input]: what each column adds to the head's output."""
    slopes = ((units > network.floors) * network.weights[head - 2]) @ network.weights[: network.inputs].T
    return table[:, network.first : network.first + network.inputs] * slopes  # type: ignore[no-any-return]


def forget_slates(network: NetworkArrays, keep: float) -> None:
    """Keep this share of what the SLATE head adds."""
    network.weights[:-2, SLATE] *= keep
    network.weights[-1, 2:] *= keep
