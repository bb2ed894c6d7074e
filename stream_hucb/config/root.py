"""All the sections together, and which of their settings shape the state."""

from collections.abc import Iterator, Mapping
from typing import Any, Self

from pydantic import Field, ValidationError, model_validator

from stream_hucb.config.base import Section
from stream_hucb.config.core import (
    CatalogueSettings,
    FeedbackSettings,
    GraphSettings,
    PolicySettings,
    SessionSettings,
)
from stream_hucb.config.experiment import ExperimentSettings
from stream_hucb.config.http import HttpSettings
from stream_hucb.config.inputs import InputSettings, check_topics_are_apart
from stream_hucb.config.kafka import KafkaSettings
from stream_hucb.config.surfaces import SurfaceSettings
from stream_hucb.config.worker import WorkerSettings
from stream_hucb.errors import UserError, describe

_PROCESSOR_SECTIONS = {
    "seed",
    "policy",
    "graph",
    "feedback",
    "catalogue",
    "sessions",
    "surfaces",
    "experiment",
}
# Each of these is one setting, since the names inside it are the user's and may hold dots.
_WHOLE = ("surfaces", "experiment")

# `apply` never reads these, so workers may differ in them.
DECISION_ONLY = {
    "policy.exploration",
    "policy.oracle",
    "policy.fused.optimism",
    "policy.c3ucb.radius_scale",
    "catalogue.shortlist",
}


class Config(Section):
    seed: int = Field(0, ge=0, lt=2**63)
    policy: PolicySettings = PolicySettings()
    graph: GraphSettings = GraphSettings()
    feedback: FeedbackSettings = FeedbackSettings()
    catalogue: CatalogueSettings = CatalogueSettings()
    sessions: SessionSettings = SessionSettings()
    surfaces: dict[str, SurfaceSettings] = Field(default_factory=dict)
    experiment: ExperimentSettings | None = None
    http: HttpSettings = HttpSettings()
    kafka: KafkaSettings = KafkaSettings()
    worker: WorkerSettings = WorkerSettings()
    inputs: tuple[InputSettings, ...] = ()

    @model_validator(mode="after")
    def _topics_are_apart(self) -> Self:
        check_topics_are_apart(self.kafka, self.inputs)
        return self

    @model_validator(mode="after")
    def _variants_are_policies(self) -> Self:
        self.variants()
        return self

    def variants(self) -> list[Config | None]:
        """The settings of each of the experiment's variants; None for an external one."""
        return [
            None
            if variant.external
            else self.model_copy(update={"policy": variant.policy_from(self.policy), "experiment": None})
            for variant in (self.experiment.variants if self.experiment else ())
        ]

    @property
    def names_code(self) -> bool:
        """Whether a processor would import an oracle or a custom policy."""
        policies = [each.policy for each in (self, *self.variants()) if each]
        return any(policy.oracle or policy.kind == "custom" for policy in policies)

    def processor_settings(self) -> dict[str, Any]:
        """What a snapshot keeps of the settings: no address and no secret."""
        return self.model_dump(mode="json", include=_PROCESSOR_SECTIONS)

    def named_settings(self) -> dict[str, Any]:
        """The same by dotted name."""
        return dict(by_name(self.processor_settings()))

    def state_settings(self) -> dict[str, Any]:
        """The settings that shape the state, by dotted name."""
        return {name: value for name, value in self.named_settings().items() if name not in DECISION_ONLY}

    def differences(self, stored: Mapping[str, Any]) -> list[str]:
        """A line for each of the stored `state_settings` that has another value here."""
        own = self.named_settings()
        return [
            f"{name} is {own.get(name)!r}, but was {value!r}"
            for name, value in stored.items()
            if own.get(name) != value
        ]

    def changed(self, changes: Mapping[str, Any]) -> Config:
        """A checked copy with other values, by dotted name: `{"policy.kind": "hucb"}`."""
        data = self.model_dump(exclude_unset=True)
        for name, value in changes.items():
            *sections, key = name.split(".")
            section = data
            for part in sections:
                section = section.setdefault(part, {})
                if not isinstance(section, dict):
                    raise UserError(f"{name}: no such setting")
            section[key] = value
        try:
            return Config.model_validate(data)
        except ValidationError as error:
            raise UserError(describe(error)) from None


def by_name(settings: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Nested settings, by dotted name."""
    for name, value in settings.items():
        if isinstance(value, dict) and name not in _WHOLE:
            yield from by_name(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value
