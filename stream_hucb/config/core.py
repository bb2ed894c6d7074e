"""Settings of the processor. docs/settings.md explains each."""

from typing import Annotated, Literal, Self, get_args

from pydantic import Field, field_validator, model_validator

from stream_hucb.config.base import Section
from stream_hucb.config.meta_paths import MetaPath, parse_meta_path

PolicyKind = Literal[
    "fused",
    "hucb",
    "c3ucb",
    "popularity",
    "random",
    "hucb-ew",
    "factorucb",
    "uaca",
    "hlinucb",
    "linucb",
    "custom",
]
POLICY_KINDS: tuple[str, ...] = get_args(PolicyKind)

MOST_HISTORY = 10_000

Share = Annotated[float, Field(ge=0, le=1)]
Scale = Annotated[float, Field(ge=0, le=1e3)]
Ridge = Annotated[float, Field(ge=1e-3, le=1e6)]
Seconds = Annotated[float, Field(gt=0, le=1e10)]
ImportPath = Annotated[str, Field(pattern=r"^[\w.]+:\w+$")]


class HucbSettings(Section):
    hidden_dimensions: int = Field(5, ge=0, le=32)
    alpha_theta: Scale = 0.1
    alpha_v: Scale = 0.03
    lambda_theta: Ridge = 1.0
    lambda_v: Ridge = 1.0
    beta: Share = 0.5
    gamma: Share = 0.05
    eta: Scale = 0.2
    population_eta: Scale = 0.01


class C3ucbSettings(Section):
    radius_scale: Scale = 0.02
    ridge: Ridge = 1.0
    context_dimensions: int = Field(16, ge=0, le=32)


class FusedSettings(Section):
    optimism: Scale = 1.0


class PolicySettings(Section):
    kind: PolicyKind = "fused"
    meta_paths: tuple[str, ...] = Field((), max_length=32)
    feature_dimensions: int = Field(0, ge=0, le=128)
    exploration: Share = 0.004
    half_life_seconds: Seconds | None = None
    position_discount: float = Field(1.0, gt=0, le=1)
    objective: Literal["disjunctive", "conjunctive"] = "disjunctive"
    oracle: ImportPath | None = None
    custom: ImportPath | None = None
    fused: FusedSettings = FusedSettings()
    hucb: HucbSettings = HucbSettings()
    c3ucb: C3ucbSettings = C3ucbSettings()

    @property
    def paths(self) -> list[MetaPath]:
        return [parse_meta_path(text) for text in self.meta_paths]

    @field_validator("meta_paths")
    @classmethod
    def _well_formed(cls, texts: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(dict.fromkeys(parse_meta_path(text).name for text in texts))

    @model_validator(mode="after")
    def _custom_is_named(self) -> Self:
        if self.kind == "custom" and self.custom is None:
            raise ValueError('kind "custom" needs custom = "module:Class"')
        return self


class GraphSettings(Section):
    neighbours: int = Field(20, ge=1, le=1000)
    fan_out: int = Field(256, ge=1, le=100_000)
    history: int = Field(200, ge=1, le=MOST_HISTORY)


class FeedbackSettings(Section):
    window_seconds: Seconds = 600
    shown_on: Literal["impression", "decision"] = "impression"
    click_model: Literal["cascade", "independent"] = "cascade"
    decision_seconds: Seconds = 900
    closed_seconds: Seconds = 3600
    max_open_windows: int = Field(3_000_000, ge=1)


class CatalogueSettings(Section):
    shortlist: int = Field(150, ge=10, le=10_000)
    exclude_clicked: bool = False
    max_shows: int | None = Field(None, ge=1, le=1_000_000)


class SessionSettings(Section):
    idle_seconds: Seconds = 86_400
