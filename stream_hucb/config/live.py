"""Which settings a running deployment can change, and how a file and a journal are brought together."""

import json
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from stream_hucb.config.root import DECISION_ONLY, Config
from stream_hucb.errors import UserError

# A file says these in full, and a host that starts with other ones puts them into the journal itself.
FROM_FILE = ("surfaces", "experiment")
_LIVE = (*FROM_FILE, "feedback.", "catalogue.", "sessions.", "graph.history", "policy.meta_paths")
# What a policy learns depends on these, so they change only to those of a variant that has been learning.
_LEARNER = ("policy.kind", "policy.position_discount", "policy.fused.", "policy.hucb.", "policy.c3ucb.")
_CODE = ("policy.oracle", "policy.custom")


class Change(NamedTuple):
    setting: str
    before: Any
    after: Any

    def __str__(self) -> str:
        return f"{self.setting}: {_shown(self.before)} -> {_shown(self.after)}"


def _shown(value: Any) -> str:
    return "none" if value is None else json.dumps(value, ensure_ascii=False)


def is_live(name: str) -> bool:
    return name not in _CODE and (name.startswith(_LIVE) or name in DECISION_ONLY)


def is_fixed(name: str) -> bool:
    return not (is_live(name) or name.startswith(_LEARNER))


def learner_of(config: Config) -> str:
    """Equal for settings under which a policy learns the same."""
    kind = config.policy.kind
    sections = {"fused": "fused", "c3ucb": "c3ucb", "popularity": "-", "random": "-", "custom": ""}
    read = ("policy.kind", "policy.position_discount", f"policy.{sections.get(kind, 'hucb')}")
    settings = config.state_settings().items()
    return repr([each for each in settings if each[0].startswith(_LEARNER) and each[0].startswith(read)])


def differing(running: Config, wanted: Config) -> dict[str, Any]:
    """The processor's settings that differ, with their wanted values."""
    before = running.named_settings()
    return {name: value for name, value in wanted.named_settings().items() if value != before[name]}


def changes(running: Config, wanted: Config) -> Iterator[Change]:
    """The same for people to read: each surface by itself, and no value that is a default."""
    before, after = (each.model_dump(mode="json", exclude_defaults=True) for each in (running, wanted))
    for name, value in differing(running, wanted).items():
        if name == "surfaces":
            old, new = before.get(name, {}), after.get(name, {})
            for surface in old | new:
                if old.get(surface) != new.get(surface):
                    yield Change(f"surfaces.{surface}", old.get(surface), new.get(surface))
        elif name == "experiment":
            yield Change(name, before.get(name), after.get(name))
        else:
            yield Change(name, running.named_settings()[name], value)


def refusals(running: Config, wanted: Config, same_name_allowed: bool = False) -> Iterator[str]:
    """Why a deployment cannot go from these settings to those, if it cannot."""
    names = differing(running, wanted)
    for name in names:
        if name in _CODE:
            yield f"{name} names code, which a journal never does: it comes only from the file at a start"
        elif is_fixed(name):
            yield f"{name} cannot change, since the model was built on it: that takes a new deployment"
    learning = [running, *filter(None, running.variants())]
    if learner_of(wanted) not in map(learner_of, learning):
        for name in names:
            if not is_live(name) and not is_fixed(name):
                yield (
                    f"{name} cannot change, since what was learned would be lost: run the new policy as a "
                    "variant of an experiment, and then make that variant's settings the [policy]"
                )
    if "policy.meta_paths" in names and any(each.policy.kind == "custom" for each in learning):
        yield "policy.meta_paths cannot change while a custom policy runs"
    old, new = running.experiment, wanted.experiment
    if old and new and old.name == new.name and not same_name_allowed:
        learners = [[each and learner_of(each) for each in side.variants()] for side in (running, wanted)]
        if old != new or learners[0] != learners[1]:
            yield (
                f"experiment {old.name!r} is running: other variants, shares or another goal would mix "
                "with its results, so give it a new name"
            )


def following(config: Config, journaled: Mapping[str, Any], deployment: str) -> Config:
    """The file's settings, with the journal's values in place of those that may have changed since."""
    own = config.named_settings()
    # A setting that came after the journal began has its default there, and one that has gone is passed over.
    stored = {
        name: value for name, value in (Config().state_settings() | dict(journaled)).items() if name in own
    }
    if found := config.differences(
        {name: stored[name] for name in config.state_settings() if is_fixed(name)}
    ):
        raise contradiction(deployment, found)
    return config.changed(
        {name: value for name, value in stored.items() if not is_fixed(name) and value != own[name]}
    )


def contradiction(deployment: str, differences: Iterable[str]) -> UserError:
    return UserError(
        f"these settings shape the model, and {deployment} was started with others: "
        f"{'; '.join(differences)}. Change them back. To change a live one, use `stream-hucb configure`"
    )
