"""The one exception that bad input raises, and the faults that every package meets."""

import difflib
from collections.abc import Iterable
from numbers import Integral


class FieldgenError(ValueError):
    """A fault that the user can mend. The message says what was found and what to do."""


def unknown(kind: str, name: object, options: Iterable[object]) -> FieldgenError:
    """The error for a name that is not among `options`. It lists them and suggests the nearest."""
    names = [str(option) for option in options]
    folded = {option.casefold(): option for option in names}
    nearest = difflib.get_close_matches(str(name).casefold(), folded, n=1)
    hint = f" Did you mean {folded[nearest[0]]!r}?" if nearest else ""
    return FieldgenError(f"Unknown {kind} {name!r}.{hint} Choose from: {', '.join(names)}.")


def check_seed(seed: int) -> int:
    """Return a seed that NumPy accepts."""
    if not isinstance(seed, Integral) or seed < 0:
        raise FieldgenError(f"seed is {seed!r}. Give a whole number from 0.")
    return seed
