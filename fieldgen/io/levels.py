"""Choose among the levels that a variable is given on."""

import numbers
from collections.abc import Iterable, Sequence

import numpy as np
import xarray as xr

from fieldgen.core.errors import FieldgenError, unknown

_MOST_IN_A_RUN = 8

Levels = float | Sequence[float] | None


def parse_levels(level: Levels) -> list[float]:
    """One level, several or none, as a list."""
    given = [] if level is None else [level] if isinstance(level, str | numbers.Real) else level
    try:
        return [float(value) for value in given]  # type: ignore[union-attr]
    except (TypeError, ValueError):
        raise FieldgenError(f"A level is a number, such as 500, not {level!r}.") from None


def levels_of(parts: Iterable[xr.DataArray]) -> list[float]:
    """The levels on which any part of a variable is given, rising."""
    levelled = (part for part in parts if "level" in part.coords or "level" in part.dims)
    return sorted({float(f"{value:g}") for part in levelled for value in part["level"].values.flat})


def listed(levels: Sequence[float]) -> str:
    """Levels as text. A long run of whole numbers is given by its ends."""
    if len(levels) > _MOST_IN_A_RUN and (np.diff(levels) == 1).all():
        return f"{levels[0]:g} to {levels[-1]:g}"
    return ", ".join(f"{level:g}" for level in levels)


def _question(part: xr.DataArray, options: Sequence[float]) -> FieldgenError:
    stored = part["level"].attrs.get("stored_as") if "level" in part.coords else None
    if not stored:
        return FieldgenError(
            f"{part.name} is on several levels. Choose with --level from: {listed(options)}."
        )
    ours = {"level": "channel", "member": "trajectory", "y": "y", "x": "x", "time": "time"}
    return FieldgenError(
        f"{part.name} has an axis, {stored}, that is not known to be time, a member or a trajectory. Choose "
        f"along it with --level from: {listed(options)}. Or name every axis, as in --axes "
        f"{','.join(ours.get(str(dim), 'sample') for dim in part.dims)}, with sample for channel if it "
        "counts fields."
    )


def by_level(parts: list[xr.DataArray], levels: list[float]) -> dict[str, list[xr.DataArray]]:
    """The parts on each level asked for, under the name of the channel that they would make."""
    name, options = str(parts[0].name), levels_of(parts)
    if not options:
        return {name: parts}
    if not levels and len(options) > 1:
        raise _question(parts[0], options)
    chosen = {}
    for level in levels or options:
        found = [part for part in parts if float(f"{level:g}") in levels_of([part])]
        if not found:
            raise unknown(f"level of {name}", f"{level:g}", (f"{option:g}" for option in options))
        chosen[f"{name}_{level:g}" if len(levels) > 1 else name] = [_at(part, level) for part in found]
    return chosen


def _at(part: xr.DataArray, level: float) -> xr.DataArray:
    if "level" not in part.dims:
        return part
    return part.isel(level=int(np.abs(part["level"].values - level).argmin()))
