"""How often replay's 95% intervals hold the truth, and how wide they are. docs/evaluation.md has the method.

python -m benchmarks.interval_coverage [--logs 200] [--rounds 1000] [--long-rounds 20000] [--every-estimator]
"""

import argparse
from collections import defaultdict
from typing import NamedTuple

import numpy as np

from benchmarks import long_slates
from benchmarks.known_truth import LOGGERS, judge_knowingly, simulate
from stream_hucb.evaluation.estimation.estimators import estimate_all

POLICIES = ["random", "popularity"]
LEAST_COVERAGE = 0.93
MOST_WIDTH = 2.0


class Figures(NamedTuple):
    coverage: float
    difference_coverage: float
    normal_coverage: float
    width: float  # the mean width, over the normal interval's

    @property
    def normal_is_valid(self) -> bool:
        return self.normal_coverage >= LEAST_COVERAGE


def study(logger: str, k: int, logs: int, rounds: int) -> dict[tuple[str, str], Figures]:
    """The figures of each policy and estimator."""
    trials = defaultdict(list)
    for seed in range(logs):
        log = simulate(logger, k, rounds, seed)
        for kind, judge in zip(POLICIES, judge_knowingly(log, POLICIES), strict=True):
            truth = judge.earned / rounds
            for name, (level, difference, _, error) in estimate_all(judge.evidence).items():
                trials[kind, name].append(
                    [
                        level.low <= truth <= level.high,
                        difference.low <= truth - log.truth <= difference.high,
                        abs(level.value - truth) <= 1.96 * error,
                        level.high - level.low if name != "ceiling" else 0,  # it has only one end
                        2 * 1.96 * error,
                    ]
                )
    means = {key: np.mean(rows, axis=0).tolist() for key, rows in trials.items()}
    return {key: Figures(*mean[:3], mean[3] / max(mean[4], 1e-12)) for key, mean in means.items()}


class CeilingFigures(NamedTuple):
    logged: float
    truth: float
    ceiling: float
    coverage: float
    called_worse: float


def study_ceiling(users: str, logs: int, rounds: int) -> CeilingFigures:
    """Of `random`, on logs of ten slots."""
    logged, truth = (long_slates.worth(users, share) for share in (long_slates.EXPLORATION, 1))
    trials = []
    for seed in range(logs):
        level, difference, *_ = estimate_all(long_slates.evidence_for_random(users, rounds, seed))["ceiling"]
        trials.append([level.value, level.low <= truth <= level.high, difference.high < 0])
    return CeilingFigures(logged, truth, *np.mean(trials, axis=0).tolist())


def _print_row(name: str, figures: list[Figures]) -> None:
    widths = [each.width for each in figures if each.normal_is_valid]
    coverages = [f"{min(column):.1%}" for column in list(zip(*figures, strict=True))[:3]]
    print("|", " | ".join([name, *coverages, f"{max(widths):.2f}" if widths else "–"]), "|", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--logs", type=int, default=200)
    parser.add_argument("--rounds", type=int, default=1000)
    parser.add_argument("--long-rounds", type=int, default=20_000, help="in a log of ten slots")
    parser.add_argument("--every-estimator", action="store_true", help="a row for each, not only the worst")
    options = parser.parse_args()
    print("| Log | Coverage | Of the difference | Of the normal interval | Width over normal, where valid |")
    print("|---|---|---|---|---|")
    for logger in LOGGERS:
        for k in (1, 2):
            name = f"{logger}, {'one item' if k == 1 else 'slates'}"
            figures = study(logger, k, options.logs, options.rounds)
            _print_row(name, list(figures.values()))
            for key, each in figures.items() if options.every_estimator else ():
                _print_row(f"{name}: {' '.join(key)}", [each])
    print(
        "\n| Users | Logged | `random` | Its ceiling | Coverage | Called worse |\n|---|---|---|---|---|---|"
    )
    for users in long_slates.USERS:
        row = "| {} | {:.3f} | {:.3f} | {:.3f} | {:.1%} | {:.1%} |"
        print(row.format(users, *study_ceiling(users, options.logs, options.long_rounds)), flush=True)


if __name__ == "__main__":
    main()
