"""Field types and their limits. The usual value of each is checked without leaving pydantic's core."""

import re
from datetime import UTC, date, datetime, time
from decimal import Decimal
from numbers import Integral, Real
from typing import Annotated, Any
from uuid import UUID

from pydantic import BeforeValidator, FailFast, Field, GetPydanticSchema
from pydantic_core import core_schema

from stream_hucb.events.paths import as_object

# One event or record as it is encoded, checked before it is parsed. Kafka's own default limit is the same.
MAX_EVENT_BYTES = 1_048_576
MAX_ID_LENGTH = 256
MAX_SLOTS = 100
MAX_CANDIDATES = 10_000
MAX_FEATURES = 128
MAX_CONTEXT_FIELDS = 128
MAX_PROPERTIES = 128
MAX_PROPERTY_VALUES = 256
MAX_RELATED = 100
MAX_MAGNITUDE = 1e12
MAX_REWARD = 1e6

# As seconds these are the years 1995 to 2286; as milliseconds, early 1970. Smaller numbers are let
# through for simulated clocks that start at zero.
EPOCH_SECONDS = range(8 * 10**8, 10**10)
_FINER_THAN_MILLISECONDS = 10**14
# As milliseconds, the 26th and 27th centuries.
_DATES_AND_TIMES = range(1970_01_01_00_00_00, 2100_01_01_00_00_00)
_SPREADSHEET_DAYS = re.compile(r"[3-6]\d{4}\.\d*[1-9]\d*")
_BASIC_DATE = re.compile(r"(19|20)\d\d[01]\d[0-3]\d")


def to_milliseconds(value: Any) -> int:
    """Epoch milliseconds from a number, a date or ISO 8601 text. A time without a zone is UTC."""
    if isinstance(value, str) or (type(value) is float and _SPREADSHEET_DAYS.fullmatch(str(value))):
        value = _read_time(str(value).strip())
    if isinstance(value, date):
        moment = value if isinstance(value, datetime) else datetime.combine(value, time())
        value = round(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() * 1000)
    if isinstance(value, bool) or not isinstance(value, Real) or not value >= 0:  # type: ignore[operator]
        raise ValueError("must be epoch milliseconds or ISO 8601, from 1970 on")
    if not value < _FINER_THAN_MILLISECONDS:
        raise ValueError("looks like microseconds or nanoseconds, but the unit must be milliseconds")
    milliseconds = int(float(value))
    if milliseconds in EPOCH_SECONDS:
        raise ValueError("looks like seconds, but the unit must be milliseconds")
    if milliseconds in _DATES_AND_TIMES:
        raise ValueError("looks like a date written as one number: write it as 2027-01-15T08:00:00")
    return milliseconds


def _read_time(text: str) -> float | datetime:
    if _SPREADSHEET_DAYS.fullmatch(text):
        raise ValueError("looks like a spreadsheet's count of days: format the column as ISO 8601 dates")
    try:
        return datetime.fromisoformat(text) if _BASIC_DATE.fullmatch(text) else float(text)
    except ValueError:
        try:
            return datetime.fromisoformat(text.upper().replace(" UTC", "Z"))
        except ValueError:
            raise ValueError(f"{text[:40]!r} is neither epoch milliseconds nor ISO 8601") from None


def plain_number(number: Decimal) -> int | float:
    """As JSON has it. A whole number stays exact, since it may be an id."""
    is_whole = number.is_finite() and number.adjusted() < 100 and number == number.to_integral_value()
    return int(number) if is_whole else float(number)


def _map_of_at_most(most: int) -> BeforeValidator:
    """Pydantic counts a list's elements as it goes, but a map's only after it has checked them all."""

    def counted(value: Any) -> Any:
        entries = value if type(value) is dict else as_object(value)
        if type(entries) is dict and len(entries) > most:
            raise ValueError(f"has {len(entries)} entries, and at most {most} are allowed")
        return entries

    return BeforeValidator(counted)


def _whole_number_as_text(value: Any) -> str:
    if isinstance(value, UUID):  # Avro's uuid type
        return str(value)
    # Tables turn 7 into 7.0; past 2**53 a float no longer says which id it was.
    exact_float = isinstance(value, float) and value.is_integer() and abs(value) <= 2**53
    if isinstance(value, bool) or not (exact_float or isinstance(value, Integral)):
        raise ValueError
    return str(int(value))


def _first_of(*choices: core_schema.CoreSchema, otherwise: str) -> GetPydanticSchema:
    schema = core_schema.union_schema(
        list(choices), mode="left_to_right", custom_error_type="invalid", custom_error_message=otherwise
    )
    schema["serialization"] = core_schema.simple_ser_schema("any")
    return GetPydanticSchema(lambda *_: schema)


_INTEGER_TEXT = core_schema.str_schema(max_length=MAX_ID_LENGTH, coerce_numbers_to_str=True)

_ID_FORMS = (
    core_schema.str_schema(strict=True, min_length=1, max_length=MAX_ID_LENGTH),
    core_schema.chain_schema([core_schema.int_schema(strict=True), _INTEGER_TEXT]),
    core_schema.no_info_before_validator_function(_whole_number_as_text, _INTEGER_TEXT),
)
_ID = core_schema.union_schema(list(_ID_FORMS), mode="left_to_right")

Id = Annotated[
    str,
    _first_of(*_ID_FORMS, otherwise=f"must be a whole number, or text of 1 to {MAX_ID_LENGTH} characters"),
]


def _timestamp(value: Any) -> int:
    if type(value) is int and EPOCH_SECONDS.stop <= value < _DATES_AND_TIMES.start:
        return value
    return to_milliseconds(value)


Timestamp = Annotated[
    int,
    GetPydanticSchema(
        lambda *_: core_schema.no_info_before_validator_function(_timestamp, core_schema.int_schema())
    ),
]
ContextValue = Annotated[
    float | str,
    _first_of(
        core_schema.str_schema(strict=True, max_length=1024),
        core_schema.float_schema(ge=-MAX_MAGNITUDE * 10, le=MAX_MAGNITUDE * 10, allow_inf_nan=False),
        otherwise="must be a finite number within ±1e13, or text of at most 1024 characters",
    ),
]
Number = Annotated[float, Field(ge=-MAX_MAGNITUDE, le=MAX_MAGNITUDE, allow_inf_nan=False)]
Reward = Annotated[float, Field(ge=-MAX_REWARD, le=MAX_REWARD, allow_inf_nan=False)]
Weight = Annotated[float, Field(gt=0, le=MAX_MAGNITUDE, allow_inf_nan=False)]
Probability = Annotated[float, Field(gt=0, le=1, allow_inf_nan=False)]
Slot = Annotated[int, Field(ge=1, le=MAX_SLOTS)]

Features = Annotated[list[Number], Field(max_length=MAX_FEATURES)]
Candidates = Annotated[list[Id], Field(max_length=MAX_CANDIDATES)]
Context = Annotated[dict[Id, ContextValue], _map_of_at_most(MAX_CONTEXT_FIELDS)]
ItemFeatures = Annotated[dict[Id, Annotated[Features, FailFast()]], _map_of_at_most(MAX_CANDIDATES)]
Positions = Annotated[list[Slot], Field(max_length=MAX_SLOTS)]
Probabilities = Annotated[list[Probability], Field(max_length=MAX_SLOTS)]
Related = Annotated[list[Id], Field(max_length=MAX_RELATED)]

_SCALAR = (
    core_schema.bool_schema(strict=True),
    core_schema.str_schema(strict=True, max_length=1024),
    core_schema.float_schema(ge=-MAX_MAGNITUDE * 10, le=MAX_MAGNITUDE * 10, allow_inf_nan=False),
)
_A_SCALAR = "must be true, false, a finite number within ±1e13, text of at most 1024 characters"
Property = Annotated[
    bool | float | str | list[str],
    _first_of(
        *_SCALAR,
        core_schema.list_schema(_ID, max_length=MAX_PROPERTY_VALUES),
        otherwise=f"{_A_SCALAR}, or a list of at most {MAX_PROPERTY_VALUES} texts",
    ),
]
# Here alone a null is not an absent field: it removes the property.
Properties = Annotated[dict[Id, Property | None], _map_of_at_most(MAX_PROPERTIES)]

_ANY_OF = core_schema.list_schema(
    core_schema.union_schema(list(_SCALAR), mode="left_to_right"), max_length=MAX_PROPERTY_VALUES
)
_BOUNDS = core_schema.typed_dict_schema(
    {
        "min": core_schema.typed_dict_field(_SCALAR[2]),
        "max": core_schema.typed_dict_field(_SCALAR[2]),
        "not": core_schema.typed_dict_field(
            core_schema.union_schema([*_SCALAR, _ANY_OF], mode="left_to_right")
        ),
    },
    total=False,
    extra_behavior="forbid",
)
_Choice = bool | float | str | list[bool | float | str]
Condition = Annotated[
    _Choice | dict[str, _Choice],
    _first_of(
        *_SCALAR,
        _ANY_OF,
        _BOUNDS,
        otherwise='must be a value, a list of values, {"min": 10, "max": 50} or {"not": ["acme"]}',
    ),
]
Filter = Annotated[dict[Id, Condition], _map_of_at_most(MAX_PROPERTIES)]
