"""Typed settings, and the TOML files that people write them in."""

import codecs
import tomllib
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from fieldgen._errors import FieldgenError, unknown
from fieldgen._outputs import PathLike


def setting_name(key: object, known: Collection[str]) -> str:
    """The setting that a key, as someone typed it, stands for."""
    name = str(key).strip().lower().replace("-", "_").replace(" ", "_")
    if name not in known:
        raise unknown("setting", key, known)
    return name


class Settings(BaseModel):
    """Frozen settings. Keys may come in any letter case, with hyphens; an unknown key is refused."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, str_strip_whitespace=True)

    @model_validator(mode="before")
    @classmethod
    def _match_keys(cls, values: Any) -> Any:
        if not isinstance(values, Mapping):
            return values
        matched = {}
        for key, value in values.items():
            name = setting_name(key, cls.model_fields)
            if name in matched:
                raise FieldgenError(f"The setting {name!r} is given twice. Keep one.")
            matched[name] = value
        return matched

    @classmethod
    def parse(cls, values: Mapping[str, Any]) -> Self:
        """Validate `values`, and name each wrong setting in one short error."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            raise FieldgenError(" ".join(_describe(fault) for fault in error.errors())) from None


def _describe(fault: Mapping[str, Any]) -> str:
    place = ".".join(str(part) for part in fault["loc"])
    if fault["type"] == "value_error":
        return f"{place}: {fault['ctx']['error']}" if place else str(fault["ctx"]["error"])
    if fault["type"] == "missing":
        return f"The setting {place} is missing."
    return f"{place} is {fault['input']!r}: {fault['msg'][0].lower()}{fault['msg'][1:]}."


def read_toml(path: PathLike) -> dict[str, Any]:
    """Read a TOML file, with or without a byte-order mark, with any line ending."""
    try:
        raw = Path(path).read_bytes()
        utf16 = raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        return tomllib.loads("\n".join(raw.decode("utf-16" if utf16 else "utf-8-sig").splitlines()))
    except OSError as error:
        raise FieldgenError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    except UnicodeDecodeError:
        raise FieldgenError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise FieldgenError(f"{path} is not valid TOML: {error}.") from None


def parse_assignments(assignments: Iterable[str]) -> dict[str, Any]:
    """Read NAME=VALUE pairs. A value is TOML if it can be, and text otherwise."""
    values = {}
    for assignment in assignments:
        name, equals, text = assignment.partition("=")
        if not equals:
            raise FieldgenError(f"Cannot read the setting {assignment!r}. Write it as NAME=VALUE.")
        try:
            values[name] = tomllib.loads(f"value = {text}")["value"]
        except tomllib.TOMLDecodeError:
            values[name] = text.strip()
    return values
