"""The two pydantic bases: data that crosses a boundary, and settings that a user types."""

from pydantic import BaseModel, ConfigDict


class Frozen(BaseModel):
    """Immutable data."""

    model_config = ConfigDict(frozen=True)


class Settings(BaseModel):
    """A table of settings. An unknown key is an error; a field's docstring is its help."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True
    )
