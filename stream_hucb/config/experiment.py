"""Settings of an experiment. docs/experiments.md explains each."""

from typing import Annotated, Any, Self

from pydantic import Field, ValidationError, model_validator

from stream_hucb.config.base import Section, merged
from stream_hucb.config.core import PolicySettings
from stream_hucb.errors import describe

CLICK_GOAL = "click"
# These describe the data that all variants have in common, or name code.
_SHARED = ("meta_paths", "feature_dimensions", "half_life_seconds", "objective", "oracle", "custom")
# Leaves room for thirds that are written as 0.33.
_ROUNDING = 0.0101

_Name = Annotated[str, Field(min_length=1, max_length=100, coerce_numbers_to_str=True)]


class Variant(Section):
    name: _Name
    share: float = Field(gt=0, lt=1)
    external: bool = False
    # Changes to [policy].
    policy: dict[str, Any] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _changes_what_it_can(self) -> Self:
        if self.external and self.policy:
            raise ValueError("an external variant chooses its own items, so it takes no policy")
        for name in _SHARED:
            if name in self.policy:
                raise ValueError(f"policy.{name} is the same for all variants, so set it under [policy]")
        return self

    def policy_from(self, base: PolicySettings) -> PolicySettings:
        try:
            return PolicySettings.model_validate(merged(base.model_dump(), self.policy))
        except ValidationError as error:
            raise ValueError(f"the policy of the variant {self.name!r}: {describe(error)}") from None


class ExperimentSettings(Section):
    name: _Name
    # Or a kind of interaction, whose values are summed.
    goal: _Name = CLICK_GOAL
    # The first is the control.
    variants: tuple[Variant, ...] = Field(min_length=2, max_length=10)

    @model_validator(mode="after")
    def _variants_fit_together(self) -> Self:
        if len({variant.name for variant in self.variants}) < len(self.variants):
            raise ValueError("each variant needs a name of its own")
        if abs((total := sum(variant.share for variant in self.variants)) - 1) > _ROUNDING:
            raise ValueError(f"the variants' shares add up to {total:g}, and must add up to 1")
        return self
