"""What every section of the settings has in common."""

from typing import Any

from pydantic import BaseModel, ConfigDict


class Section(BaseModel):
    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        validate_default=True,
        hide_input_in_errors=True,  # a value may be a secret
    )


def merged(base: Any, overrides: Any) -> Any:
    """Nested settings, with some of their values replaced."""
    if not (isinstance(base, dict) and isinstance(overrides, dict)):
        return overrides
    return base | {name: merged(base.get(name), value) for name, value in overrides.items()}
