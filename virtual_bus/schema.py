"""Tables that users write (in TOML, JSON or keyword arguments), parsed into typed values."""

from collections.abc import Mapping
from typing import Self

from pydantic import BaseModel, ConfigDict, ValidationError

from virtual_bus.errors import BenchError, quote, unknown


class Table(BaseModel):
    """A table that is parsed strictly. Nothing is coerced, and an unknown key is an error."""

    model_config = ConfigDict(extra="forbid", strict=True, frozen=True, allow_inf_nan=False, defer_build=True)

    @classmethod
    def parse(cls, table: object) -> Self:
        if not isinstance(table, Mapping):
            raise BenchError(f"expected a table, found {quote(table)}")
        fields = cls.model_fields
        for key in table:
            if key not in fields:
                raise unknown("key", str(key), fields)
        try:
            return cls.model_validate(dict(table))
        except ValidationError as error:
            raise BenchError(explain(error)) from None


def explain(failure: ValidationError) -> str:
    """Reword the first of pydantic's errors as one line that names the key."""
    error = failure.errors()[0]
    path = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in error["loc"]).lstrip(".")
    if error["type"] == "missing":
        return f'the key "{path}" is missing'
    if error["type"] == "value_error":
        problem = str(error["ctx"]["error"])
    else:
        problem = f"{error['msg'].removeprefix('Input ')}, found {quote(error['input'])}"
    return f"{path}: {problem}" if path else problem
