"""What people call the scores and the generators, and axis labels with units."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import PurePath

from fieldgen.evaluation.baselines import BASELINES
from fieldgen.evaluation.scores import SCORES
from fieldgen.fields.units import conversion

MINUS = " − "  # joins the names in a paired difference
_SET_TITLES = {
    "generated": "Generated",
    "reference": "True",
    "floor": "Other true fields",
    "context": "Context",
}
CONTROLS = ("wrong_context", "surrogate_context")  # a generator's samples from another context

_FIELD_SUFFIXES = (".npy", ".npz", ".nc", ".zarr", ".h5", ".hdf5", ".grib")
_SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


def title(name: str) -> str:
    """What tables and figures call a score, a baseline or a set. A user's own name stays as it is."""
    registered = SCORES.get(name) or BASELINES.get(name)
    return registered.title if registered else "FID" if name == "fid" else _SET_TITLES.get(name, name)


def is_free(name: object) -> bool:
    """Whether a generator may take a name, which it may not if the tables use it for something else."""
    if not isinstance(name, str) or not name or MINUS in name:
        return False
    return name not in (*_SET_TITLES, *BASELINES) and name.rpartition(": ")[2] not in CONTROLS


def names_for(paths: Sequence[str]) -> list[str]:
    """A name for each generator: the shortest end of its path that is free and tells it from the others."""

    def endings(path: PurePath) -> list[str]:
        bare = [path.stem] if path.suffix.lower() in _FIELD_SUFFIXES and "*" not in path.stem else []
        return bare + [PurePath(*path.parts[-count:]).as_posix() for count in range(1, len(path.parts) + 1)]

    choices = [endings(PurePath(path)) for path in paths]
    uses = Counter(name for each in choices for name in each)
    return [
        next((name for name in each if uses[name] == 1 and is_free(name)), f"generator {at}")
        for at, each in enumerate(choices, 1)
    ]


def rain_units(units: str) -> tuple[float, str]:
    """The factor that turns rain into mm or mm/day, and its units then. In SI, a wet day is 0.0001."""
    for target in ("mm", "mm/day"):
        if "mm" not in units and (found := conversion(units, target)):
            return found[0], target
    return 1.0, units


def plain(text: str) -> str:
    """Text from a file, which matplotlib must not read as mathematics."""
    return text.replace("$", r"\$")


def with_units(label: str, units: object, power: int = 1) -> str:
    """A label with CF units raised to a power: "m s-1" squared reads m² s⁻²."""
    if units in (None, "", "1"):
        return plain(label)
    factors = [re.fullmatch(r"([A-Za-z]+)[*^]*(-?\d+)?", factor) for factor in str(units).split()]
    powers = [(factor[1], int(factor[2] or 1) * power) for factor in factors if factor]
    if len(powers) < len(factors):
        powers = [(str(units) if power == 1 else f"({units})", power)]
    text = " ".join(name + (str(n).translate(_SUPERSCRIPTS) if n != 1 else "") for name, n in powers)
    return plain(f"{label} [{text}]")
