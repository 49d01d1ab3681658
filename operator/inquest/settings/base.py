"""What every section of the settings shares."""

import re
from typing import Annotated

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

_UNITS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
_PART = re.compile(rf"(\d+(?:\.\d+)?) *({'|'.join(_UNITS)}) *")


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        use_attribute_docstrings=True,
        hide_input_in_errors=True,
        coerce_numbers_to_str=True,
    )


def parse_duration(text: str) -> float | None:
    """The seconds in a duration as Prometheus and Go write it (`90s`, `1h30m`), or in a bare number."""
    text = text.strip()
    if re.fullmatch(r"\d+(\.\d+)?", text):
        return float(text)
    if not re.fullmatch(f"({_PART.pattern})+", text):
        return None
    return sum(float(number) * _UNITS[unit] for number, unit in _PART.findall(text))


def format_duration(seconds: float) -> str:
    """In the largest unit that gives a whole number."""
    unit = next((unit for unit in "dhm" if seconds and not seconds % _UNITS[unit]), "s")
    return f"{seconds / _UNITS[unit]:g}{unit}"


def _seconds(value: object) -> object:
    seconds = parse_duration(value) if isinstance(value, str) else value
    if seconds is None or isinstance(seconds, bool):
        raise ValueError("should be a duration like 300s, 5m or 1h30m")
    return seconds


DURATION = BeforeValidator(_seconds)
Seconds = Annotated[float, Field(ge=0, allow_inf_nan=False), DURATION]
