"""The errors that a person can act on."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pydantic import ValidationError

_MOST_PROBLEMS = 5


class UserError(ValueError):
    """Bad input or settings. The message says what to change; the command line shows no traceback."""


def describe(error: ValidationError, skip: int = 0) -> str:
    """Name each faulty field and its fault, without the value: it may be huge, or a secret."""
    problems = []
    for problem in error.errors(include_input=False, include_url=False)[:_MOST_PROBLEMS]:
        field = ".".join(str(part)[:80] for part in problem["loc"][skip:])
        fault = problem["msg"].removeprefix("Value error, ")[:300]
        if problem["type"] == "extra_forbidden":
            fault = "no such setting"
        problems.append(f"{field}: {fault}" if field else fault)
    return "; ".join(problems)
