"""HUCB's master (Algorithm 1): Exp3 over the base bandits, for each user.

Weights are kept as logarithms. A user's are added to the population's, since one user has too few rounds
to find the best base alone.
"""

from typing import NamedTuple

import numpy as np

from stream_hucb.kernels.jit import Floats, Singles, entry_point, kernel

_LEAST_PROBABILITY = 0.02
# How far a logarithm may fall behind the best. The population's stay close, so that a user can overrule them.
_USER_RANGE, _POPULATION_RANGE = 30.0, 3.0


class MasterArrays(NamedTuple):
    gamma: float
    eta: float
    population_eta: float
    users: Singles
    population: Singles


@kernel
def weigh_bases(master: MasterArrays, user: int, weights: Floats) -> None:
    total = 0.0
    for base in range(len(weights)):
        weights[base] = np.exp(
            float(master.population[base]) + (master.users[user, base] if user >= 0 else 0)
        )
        total += weights[base]
    for base in range(len(weights)):
        weights[base] = (1 - master.gamma) * weights[base] / total + master.gamma / len(weights)


@kernel
def _boost(logarithms: Singles, votes: Floats, step: float, widest: float) -> None:
    best = -np.inf
    for base in range(len(votes)):
        logarithms[base] += step * votes[base]
        best = max(best, logarithms[base])
    for base in range(len(votes)):
        logarithms[base] = max(logarithms[base] - best, -widest)


@entry_point
def reward_bases(master: MasterArrays, user: int, votes: Floats, probability: float, reward: float) -> None:
    gain = min(max(reward, -1.0), 1.0) / max(probability, _LEAST_PROBABILITY)
    _boost(master.population, votes, master.population_eta * gain, _POPULATION_RANGE)
    if user >= 0:
        _boost(master.users[user], votes, master.eta * gain, _USER_RANGE)
