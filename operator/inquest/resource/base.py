"""What every model of the resource shares: camelCase on the wire, and a docstring as each field's description."""

from datetime import UTC, datetime
from typing import Annotated, Any

from pydantic import AfterValidator, AwareDatetime, BaseModel, BeforeValidator, ConfigDict, Field
from pydantic.alias_generators import to_camel


class Model(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, populate_by_name=True, use_attribute_docstrings=True)

    def wire(self) -> dict[str, Any]:
        """The JSON form, without the fields that are unset or empty."""
        return self.model_dump(mode="json", by_alias=True, exclude_defaults=True)


def _clip(limit: int) -> BeforeValidator:
    return BeforeValidator(lambda v: v[: limit - 1] + "…" if isinstance(v, str) and len(v) > limit else v)


# Text that Inquest writes is clipped rather than refused: a long log line must not fail a run.
Name = Annotated[str, Field(max_length=253), _clip(253)]
Line = Annotated[str, Field(max_length=1024), _clip(1024)]
Query = Annotated[str, Field(max_length=4096), _clip(4096)]
Time = Annotated[AwareDatetime, AfterValidator(lambda time: time.astimezone(UTC))]


def moment(seconds: float) -> datetime:
    """The time of the resource for a Unix time, in whole seconds."""
    return datetime.fromtimestamp(int(seconds), UTC)
