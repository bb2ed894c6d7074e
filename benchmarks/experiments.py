"""How often an experiment gives a verdict when there is no difference, and when there is one.

Users arrive over forty looks and keep returning, a few of them far more often than the rest. The verdicts
come from the code that `status` uses.
"""

import argparse

import numpy as np

from stream_hucb.experiments.statistics import findings

LOOKS = 40


def verdicts(tests, users, lift=0.0, shares=(0.5, 0.5), purchases=False, spread=1.25, seed=0):
    """[test, look, variant], and whether each test ever doubted its split. The last variant is lifted."""
    rng, size = np.random.default_rng(seed), (tests, users)
    variant, arrival = rng.choice(len(shares), size, p=shares), rng.integers(LOOKS, size=size)
    members = variant[..., None] == np.arange(len(shares))
    # The busiest hundredth bring 14% of the traffic with a spread of 1.25, and 9% with one of 1.
    rate = rng.lognormal(0, spread, size) * np.where(variant == len(shares) - 1, 1 + lift, 1)
    goals, totals = np.zeros(size), []
    for look in range(LOOKS):
        acts = rng.poisson(rate * (arrival <= look) * (0.002 if purchases else 0.05))
        goals += acts * rng.lognormal(3, 1, size) if purchases else acts
        totals.append(
            [np.einsum("tu,tuv->tv", each, members) for each in (1.0 * (arrival <= look), goals, goals**2)]
        )
    found = findings(*np.transpose(totals, (1, 2, 0, 3)), shares)
    return found.verdict, found.split_is_off.any(1)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tests", type=int, default=200)
    parser.add_argument("--users", type=int, default=5000)
    options = parser.parse_args()
    cases = {
        "no difference": {},
        "no difference, shares of 0.9 and 0.1": {"shares": (0.9, 0.1)},
        "no difference, four variants": {"shares": (0.25,) * 4},
        "no difference, rare purchases, shares of 0.9 and 0.1": {"purchases": True, "shares": (0.9, 0.1)},
        "30% more clicks": {"lift": 0.3},
        "30% more clicks, with less unequal users": {"lift": 0.3, "spread": 1.0},
    }
    print("| Case | Ever `better` | Ever `worse` | Split ever doubted |\n|---|---|---|---|")
    for seed, (name, case) in enumerate(cases.items()):
        found, doubted = verdicts(options.tests, options.users, seed=seed, **case)
        shares = [(found == 1).any((1, 2)).mean(), (found == -1).any((1, 2)).mean(), doubted.mean()]
        print(f"| {name} | {' | '.join(f'{share:.1%}' for share in shares)} |")


if __name__ == "__main__":
    main()
