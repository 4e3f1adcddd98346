"""Name the splits, and share tasks or regions out among them."""

import re
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Any

from fieldgen.core.errors import FieldgenError, unknown
from fieldgen.core.settings import renamed

_HELD_OUT_SHARE = 0.1
_GOLDEN = (5**0.5 - 1) / 2


def check_split(split: str) -> str:
    """Return `split` if it is a valid name for one."""
    if not re.fullmatch(r"train|validation|test|ood(_\w+)?", split):
        raise unknown("split", split, ("train", "validation", "test", "ood_<name>"))
    return split


def by_split(values: Any) -> Any:
    """A mapping whose keys are splits as people type them, such as `Train` or `OOD-low`, put right."""

    def name_of(key: object) -> str:
        name = re.sub(r"[ -]", "_", str(key).strip())
        return check_split(name if name.startswith("ood_") else name.lower())

    return renamed(values, name_of) if isinstance(values, Mapping) else values


def _matching(names: Sequence[str], pattern: str) -> list[str]:
    """The name itself if it is one, brackets and all, and else those that it matches as a pattern."""
    return [pattern] if pattern in names else [name for name in names if fnmatchcase(name, pattern)]


def splits_by_name(
    names: Sequence[str], named: Mapping[str, Sequence[str]], kind: str, trained: Sequence[str] = ()
) -> dict[str, str]:
    """Each name's split. Unless a pattern says otherwise, a tenth go to test and a tenth to validation.

    Those never include one of the `trained`.
    """
    splits: dict[str, str] = {}
    for split, patterns in named.items():
        for pattern in patterns:
            matches = _matching(names, pattern)
            if not matches:
                raise unknown(kind, pattern, names)
            for name in matches:
                if splits.setdefault(name, split) != split:
                    raise FieldgenError(f"The {kind} {name} is in both {splits[name]} and {split}. Keep one.")
    splits = dict.fromkeys(trained, "train") | splits
    free = [name for name in names if name not in splits]
    spare = 0 if "train" in splits.values() else 1
    wanted = [split for split in ("test", "validation") if split not in named]
    # Golden-ratio steps scatter the held-out regions without lining up with the rows of a tiling.
    for turn, split in enumerate(wanted * max(1, round(_HELD_OUT_SHARE * len(free)))):
        if len(free) > spare:
            splits[free.pop(int((0.25 + turn * _GOLDEN) % 1 * len(free)))] = split
    return splits | dict.fromkeys(free, "train")
