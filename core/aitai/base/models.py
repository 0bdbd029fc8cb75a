"""The two pydantic bases: data that crosses a boundary, and settings that a user types."""

from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationInfo, field_validator


class Frozen(BaseModel):
    """Immutable data."""

    model_config = ConfigDict(frozen=True)


class Adjustable:
    """Marks a setting that decides no result, so that a run may be resumed with another value.

    Use it as `timeout: Annotated[float, Adjustable] = 60`.
    """


class Settings(BaseModel):
    """A table of settings. An unknown key is an error; a field's docstring is its help."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True
    )

    @field_validator("*", mode="before")
    @classmethod
    def _true_is_not_one(cls, value: Any, info: ValidationInfo) -> Any:
        annotation = cls.model_fields[info.field_name or ""].annotation
        if isinstance(value, bool) and annotation in (int, float, int | None, float | None):
            raise ValueError("Input should be a number")
        return value
