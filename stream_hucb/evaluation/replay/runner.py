"""One pass over a log for any number of policies."""

import multiprocessing
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from itertools import chain

from stream_hucb.config import Config
from stream_hucb.errors import UserError
from stream_hucb.evaluation.logs.health import Health, explain
from stream_hucb.evaluation.logs.log import Log
from stream_hucb.evaluation.logs.ordering import Timed
from stream_hucb.evaluation.replay.conclusion import baseline_of, conclude
from stream_hucb.evaluation.replay.judge import Judge, logged_probability
from stream_hucb.evaluation.replay.learner import Learner
from stream_hucb.evaluation.replay.results import Mode, Result
from stream_hucb.evaluation.replay.round_joiner import RoundJoiner
from stream_hucb.evaluation.replay.steps import JUDGED, LoggedRound
from stream_hucb.kernels.memory import seldom_collecting
from stream_hucb.processor import Processor
from stream_hucb.storage.entries import Restarted

_SHORT_LOG = (
    "Most windows were still open at the log's end, {:%Y-%m-%d %H:%M:%S} UTC, so the policies had learned "
    "little. If that time is wrong, so are the timestamps. If clicks come sooner than "
    "feedback.window_seconds, lower it."
)
_LEAST_FLOOR = 1e-100

Policies = Sequence[tuple[str, Config]]


def replay(
    log: Log,
    config: Config,
    policies: Mapping[str, Config] | None = None,
    mode: Mode = "logged",
    uniform: bool = False,
    jobs: int = 1,
) -> Result:
    """Judge the named `policies`, or else `config`'s own. `config` says how the log is read and joined.

    `uniform` vouches that rounds with no probabilities were drawn evenly from their candidates.
    With several `jobs`, each process reads the log for its share of the policies; the result is the same.
    """
    named = list((policies or {config.policy.kind: config}).items())
    for name, own in named:
        _require_same_joining(name, own, config)
    share = -(-len(named) // jobs)
    first, *others = [named[start : start + share] for start in range(0, len(named), share)]
    with ExitStack() as cleanup:
        judge = partial(_judge, log.rereadable(cleanup), config, mode, uniform)
        if not others:
            return judge(first)
        pool = cleanup.enter_context(ProcessPoolExecutor(len(others), multiprocessing.get_context("spawn")))
        elsewhere = pool.map(judge, others)
        result = judge(first)
        return replace(result, findings=[each for part in (result, *elsewhere) for each in part.findings])


def warm(log: Log, config: Config) -> tuple[Processor, Health]:
    """A processor that has learned the log, with or without probabilities, and is ready for new traffic."""

    def learn(events: Iterator[Timed], health: Health) -> tuple[Processor, Health]:
        learner = Learner(config, health)
        _play(events, config, False, health, [learner])
        return learner.processor, health

    with ExitStack() as cleanup:
        processor, health = log.rereadable(cleanup).read(config, learn)
    if not (health.counts["edges"] or health.counts["interactions"]):
        _require_rounds(health)
    for judgement in (JUDGED, "no_probabilities", "gaps"):
        del health.counts[judgement]
    processor.apply([Restarted()])
    return processor, health


def _require_same_joining(name: str, own: Config, config: Config) -> None:
    for key in sorted(own.feedback.model_fields_set - {"click_model"}):
        if getattr(own.feedback, key) != getattr(config.feedback, key):
            raise UserError(
                f"{name}: all policies are judged on the same rounds, so set feedback.{key} with -c"
            )


def _judge(log: Log, config: Config, mode: Mode, uniform: bool, policies: Policies) -> Result:
    for _, own in policies:
        Processor(own)  # refuses unfit settings before any long reading
    floor = log.read(config, partial(_least_probability, config, uniform)) if mode == "online" else None

    def judge_all(events: Iterator[Timed], health: Health) -> Result:
        # Every processor rejects the same events, so the first one's word is enough.
        judges = [Judge(own, Health() if n else health, floor) for n, (_, own) in enumerate(policies)]
        _play(events, config, uniform, health, judges).hindsight.refuse()
        _require_rounds(health)
        if 2 * health.counts["open_at_end"] > health.counts["rounds"]:
            health.note(_SHORT_LOG.format(datetime.fromtimestamp(judges[0].asked_at / 1000, UTC)))
        if unjudged := health.counts[JUDGED] - judges[0].evidence.rounds:
            health.counts.update({"marginal_slates": unjudged, JUDGED: -unjudged})
        findings = [conclude(name, j, mode, health) for (name, _), j in zip(policies, judges, strict=True)]
        return Result(mode, findings, baseline_of(judges[0].evidence), health)

    return log.read(config, judge_all)


def _play(
    events: Iterator[Timed], config: Config, uniform: bool, health: Health, learners: Sequence[Learner]
) -> RoundJoiner:
    joiner = RoundJoiner(config.feedback, uniform, health)
    with seldom_collecting():
        for steps in joiner.steps(events):
            for learner in learners:
                learner.play(steps)
    for learner in learners:
        learner.finish()
    for kind, count in learners[0].processor.unused_edges.items():
        health.note(f"No meta-path uses the {count:,} {kind} edges.")
    return joiner


def _least_probability(config: Config, uniform: bool, events: Iterator[Timed], health: Health) -> float:
    steps = chain.from_iterable(RoundJoiner(config.feedback, uniform, health).steps(events))
    chances = (logged_probability(step, whole=True) for step in steps if type(step) is LoggedRound)
    with seldom_collecting():
        return max(min((chance for chance in chances if chance is not None), default=1.0), _LEAST_FLOOR)


def _require_rounds(health: Health) -> None:
    if health.counts["rounds"]:
        return
    if rejected := health.summary()["rejected"]:
        first = max(health.examples, key=lambda example: example.source is not None)
        cause = f"{rejected:,} rejected, among them {explain(first)}"
    elif health.counts["never_shown"]:
        cause = 'it has no impressions. If clients send none, set feedback.shown_on = "decision"'
    else:
        cause = "it has no impressions, outcomes or rows of shown items"
    raise UserError(f"This log cannot answer, since no round is in it: {cause}")
