"""Text from files, made safe to print."""

import re
from collections.abc import Iterable

_CONTROLS = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")


def printable(text: object) -> str:
    """The text with its control characters spelt out, but for line ends, so that no terminal obeys them."""
    return _CONTROLS.sub(lambda found: repr(found[0])[1:-1], str(text))


def abridged(items: Iterable[object], most: int = 12, separator: str = ", ") -> str:
    """The first few items, and how many more there are."""
    words = list(map(str, items))
    return separator.join(words[:most]) + (f" and {len(words) - most} more" if words[most:] else "")
