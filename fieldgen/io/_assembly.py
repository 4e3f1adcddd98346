"""Cut, fold and join the parts of one variable on one level."""

import math
import warnings
from collections.abc import Callable, Hashable, Sequence

import numpy as np
import xarray as xr

from fieldgen.core.errors import FieldgenError
from fieldgen.fields import edges_repeat, grid_kind
from fieldgen.fields.canonical import FIELD_DIMS, fold
from fieldgen.io._accumulations import per_step
from fieldgen.io.era5_names import short_name
from fieldgen.io.grid import Box, cut
from fieldgen.io.joining import end_to_end

_MOST_FIELDS, _MOST_SIDE = 10_000_000, 16_384
_CHUNK_VALUES = 2**22

Regrid = Callable[[xr.DataArray], xr.DataArray]


def assemble(parts: list[xr.DataArray], box: Box | None, regrid: Regrid | None) -> xr.DataArray:
    """The fields of all the parts, end to end."""
    sources = [part.encoding.get("source", str(part.name)) for part in parts]
    _check_size(sources, parts, box)
    folded = _without_repeated_ends([fold(cut(part, box, _chunks(part))) for part in parts], parts[0])
    folded = [regrid(part) for part in folded] if regrid else folded
    fields = end_to_end(list(zip(sources, folded, strict=True)))
    if "sample" in parts[0].dims:
        return fields
    if "member" in fields.coords and len(np.unique(fields["member"])) == 1:
        fields = fields.drop_vars("member")
    return per_step(fields, short_name(fields.name))


def _without_repeated_ends(folded: list[xr.DataArray], stored: xr.DataArray) -> list[xr.DataArray]:
    """Some solvers save both ends of a period. Bare arrays, and what fieldgen wrote, are left as they are."""
    if grid_kind(stored) in ("region", "globe") or "sample" in stored.dims or {"y", "x"} - set(stored.coords):
        return folded
    last = stored.isel({dim: slice(-2, None) for dim in stored.dims if dim not in ("y", "x")})
    last = last.transpose(..., "y", "x").compute()
    repeated = [dim for dim, repeats in zip("yx", edges_repeat(last), strict=True) if repeats]
    if repeated and np.array_equal(stored["y"], stored["x"]):  # Stripes show it along one axis only.
        repeated = [dim for dim in "yx" if dim in repeated or not last.diff(dim).any()]
    if repeated:
        warnings.warn(
            f"{stored.name} has both ends of its period along {' and '.join(repeated)}. The last point is "
            "left out.",
            stacklevel=2,
        )
    marks = {"periodic": 1} if len(repeated) == 2 else {}
    return [part.isel(dict.fromkeys(repeated, slice(-1))).assign_attrs(marks) for part in folded]


def _check_size(sources: Sequence[str], parts: Sequence[xr.DataArray], box: Box | None) -> None:
    count = sum(math.prod(n for dim, n in part.sizes.items() if dim not in FIELD_DIMS) for part in parts)
    if count > _MOST_FIELDS:
        raise FieldgenError(
            f"{parts[0].name} in {sources[0]} has {count:,} fields, and the limit is {_MOST_FIELDS:,}. Check "
            "its axes, or use fewer files."
        )
    for source, part in zip(sources, parts, strict=True):
        if not box and max(part.sizes["y"], part.sizes["x"]) > _MOST_SIDE:
            raise FieldgenError(
                f"{source} has a grid of {part.sizes['y']:,}×{part.sizes['x']:,}, and the limit is "
                f"{_MOST_SIDE:,} a side. Check its axes, or cut a box from it."
            )


def _chunks(part: xr.DataArray) -> dict[Hashable, int]:
    """Whole fields, in runs along time that end where the file's own chunks do."""
    leading = [dim for dim in part.dims if dim not in (*FIELD_DIMS, "expver")]
    chunks = {dim: 1 if dim in leading else -1 for dim in part.dims}
    if leading:
        fastest = "time" if "time" in leading else leading[-1]
        stored = part.encoding.get("preferred_chunks", {})
        unit = next(
            (
                stored[name]
                for name in (fastest, "valid_time", "date", "Time", "time_counter")
                if name in stored
            ),
            1,
        )
        count = max(1, _CHUNK_VALUES // int(np.prod([part.sizes[dim] for dim in chunks if chunks[dim] < 0])))
        # A stored chunk that spans a very long time is read more than once, to bound memory.
        chunks[fastest] = max(unit, count - count % unit) if unit <= 8 * count else 8 * count
    return chunks
