"""The base of every group of settings: frozen, strictly typed, and plain about mistakes."""

import json
from collections.abc import Iterator, Mapping
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from evenhand.config.overrides import merge
from evenhand.errors import SettingsError, unknown


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @classmethod
    def parse(cls, values: Mapping[str, Any], section: str) -> Self:
        """Check `values` from a user, who knows them as `section.NAME`."""
        try:
            # Strict JSON validation takes a list for a tuple, but not "3" or true for a number.
            return cls.model_validate_json(json.dumps(values, default=str), strict=True)
        except ValidationError as error:
            problem = error.errors()[0]
            key = ".".join([section, *(part for part in problem["loc"] if isinstance(part, str))])
            # A setting of several types has an error for each, with the type's name after its own.
            key = next((k for k in cls.dotted_keys(section) if f"{key}.".startswith(f"{k}.")), key)
            if problem["type"] == "extra_forbidden":
                message = unknown("setting", key, cls.dotted_keys(section))
            elif problem["type"] == "missing":
                message = f"The setting {key} is missing. Give it a value."
            elif problem["type"] == "value_error":
                message = f"Bad {key}: {problem['ctx']['error']}."
            else:
                first, *rest = dict.fromkeys(
                    e["msg"] for e in error.errors() if e["loc"][:1] == problem["loc"][:1]
                )
                others = (f", or {text.removeprefix('Input should be ')}" for text in rest)
                message = f"Bad {key} = {problem['input']!r}. {first}{''.join(others)}."
            raise SettingsError(message) from None

    @classmethod
    def dotted_keys(cls, section: str) -> Iterator[str]:
        for name, field in cls.model_fields.items():
            if isinstance(field.annotation, type) and issubclass(field.annotation, Settings):
                yield from field.annotation.dotted_keys(f"{section}.{name}")
            else:
                yield f"{section}.{name}"

    def updated(self, values: Mapping[str, Any], section: str) -> Self:
        """These settings under a user's `values`."""
        return self.parse(merge(self.model_dump(), values), section)

    def but(self, **changes: Any) -> Self:
        """A copy with some values changed, unchecked."""
        return self.model_copy(update=changes)
