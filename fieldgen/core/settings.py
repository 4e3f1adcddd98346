"""Typed settings, and the TOML files that people write them in."""

import re
import tomllib
from collections.abc import Callable, Collection, Iterable, Mapping
from pathlib import Path
from typing import Any, ClassVar, Self, get_args

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from fieldgen.core.errors import FieldgenError, unknown
from fieldgen.core.paths import PathLike, local_path

Spec = PathLike | Mapping[str, Any] | None
"""Settings as a user gives them: a TOML file, a mapping, or none."""

_TOML_RULES = (
    "Write each NAME = VALUE once, with text in straight quotes, lists in [ ], / in paths, numbers as 0.5 "
    "or 5e-1, and true and false in lower case."
)
_IN_PLAIN_WORDS = {
    "tuple": "list",
    " after validation": "",
    r"valid dictionary( or instance of \w+)?": "table of settings",
}


def setting_name(key: object, known: Collection[str]) -> str:
    """The setting that a key, as someone typed it, stands for."""
    name = str(key).strip().lower().replace("-", "_").replace(" ", "_")
    if name not in known:
        raise unknown("setting", key, known)
    return name


def renamed(values: Mapping[Any, Any], name_of: Callable[[Any], str]) -> dict[str, Any]:
    """`values` under the names that their keys stand for. Two keys for one name are refused."""
    result = {}
    for key, value in values.items():
        if (name := name_of(key)) in result:
            raise FieldgenError(f"{name!r} is given twice. Keep one.")
        result[name] = value
    return result


def read_spec(spec: Spec, known: Collection[str]) -> dict[str, Any]:
    """The values in `spec`, under the names of the `known` settings."""
    values = spec if isinstance(spec, Mapping) else read_toml(spec) if spec else {}
    return renamed(values, lambda key: setting_name(key, known))


def merge_settings(
    spec: Spec, given: Mapping[str, Any], known: Collection[str], paths: Collection[str] = ()
) -> dict[str, Any]:
    """The `given` values that are not None, over those of `spec`.

    Where a file gives one of the settings in `paths`, it starts from that file's folder.
    """
    values = read_spec(spec, known)
    if spec and not isinstance(spec, Mapping):
        values |= {
            name: _from_folder(local_path(spec).parent, values[name]) for name in paths if name in values
        }
    return values | read_spec({name: value for name, value in given.items() if value is not None}, known)


def _from_folder(folder: Path, value: Any) -> Any:
    if isinstance(value, list):
        return [_from_folder(folder, each) for each in value]
    is_path = isinstance(value, str) and value.strip() and "://" not in value
    return folder / Path(value.strip()).expanduser() if is_path else value


class Settings(BaseModel):
    """Frozen settings. Keys and choices may come in any letter case; an unknown key is refused."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, str_strip_whitespace=True)
    _PATHS: ClassVar[tuple[str, ...]] = ()

    @classmethod
    def resolve(cls, spec: Spec, given: Mapping[str, Any] | None = None) -> Self:
        """Validate the `given` values that are not None, over those of `spec`."""
        return cls.parse(merge_settings(spec, given or {}, cls.model_fields, cls._PATHS))

    @model_validator(mode="before")
    @classmethod
    def _match_spelling(cls, values: Any) -> Any:
        if not isinstance(values, Mapping):
            return values
        fields = cls.model_fields
        return {
            name: _choices(fields[name].annotation).get(value.strip().casefold(), value)
            if isinstance(value, str)
            else value
            for name, value in read_spec(values, fields).items()
        }

    @classmethod
    def parse(cls, values: Mapping[str, Any]) -> Self:
        """Validate `values`, and name each wrong setting in one short error."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            # pydantic also calls a list too short when it has only dropped the wrong items.
            holders = {fault["loc"][:-1] for fault in error.errors()}
            faults = (fault for fault in error.errors() if fault["loc"] not in holders - {()})
            raise FieldgenError(" ".join(map(_describe, faults))) from None


def _choices(annotation: Any) -> dict[str, str]:
    """The words that a `Literal` allows, by their lower case."""
    if isinstance(annotation, str):
        return {annotation.casefold(): annotation}
    return {folded: word for part in get_args(annotation) for folded, word in _choices(part).items()}


def _describe(fault: Mapping[str, Any]) -> str:
    place = ".".join(str(part) for part in fault["loc"])
    if fault["type"] == "value_error":
        return f"{place}: {fault['ctx']['error']}" if place else str(fault["ctx"]["error"])
    if fault["type"] == "missing":
        return f"The setting {place} is missing."
    wanted = fault["msg"][0].lower() + fault["msg"][1:]
    for jargon, plain in _IN_PLAIN_WORDS.items():
        wanted = re.sub(jargon, plain, wanted)
    return f"{place} is {fault['input']!r}: {wanted}."


def read_toml(path: PathLike) -> dict[str, Any]:
    """Read a TOML file, with or without a byte-order mark, with any line ending."""
    try:
        text = local_path(path).read_text("utf-8-sig") + "\n"
        values = tomllib.loads(text)
    except OSError as error:
        raise FieldgenError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    except UnicodeDecodeError:
        raise FieldgenError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        number, lines = re.search(r"at line (\d+)", str(error)), text.split("\n")
        line = f" in {lines[int(number[1]) - 1].strip()[:100]!r}" if number else ""
        raise FieldgenError(f"{path} is not valid TOML: {error}{line}. {_TOML_RULES}") from None
    if not values:
        raise FieldgenError(
            f"{path} holds no settings. Save them in it as NAME = VALUE, or leave --spec out."
        )
    return values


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
