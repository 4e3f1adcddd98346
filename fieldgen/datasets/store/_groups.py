"""Lay a task out as a Zarr group, and gather the metadata of all the groups."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from xarray.conventions import encode_cf_variable

from fieldgen.datasets.store._arrays import StoredArray, write_json
from fieldgen.io.stored_tasks import MANIFEST

_CHUNK_BYTES = 2**18
# Fields are in physical units, and a reader would apply these to them again.
_PACKING = ("scale_factor", "add_offset", "missing_value")


def write_group(folder: Path, fields: xr.DataArray, attrs: Mapping[str, Any]) -> None:
    """Make `folder` a group that holds `fields`, their coordinates and a manifest."""
    folder.mkdir()
    write_json(folder / ".zgroup", {"zarr_format": 2})
    write_json(folder / ".zattrs", attrs)
    listed = [".zattrs", ".zgroup", "fields/.zarray", "fields/.zattrs"]
    coordinates = {"block": xr.Variable("sample", np.arange(len(fields)))}
    coordinates |= {str(name): variable for name, variable in fields.coords.variables.items()}
    coordinates["is_reference"] = coordinates["is_reference"].astype(bool)
    for name, variable in coordinates.items():
        encoded = _encoded(variable, name)
        StoredArray.create(folder / name, encoded, encoded.shape)[()] = encoded.values
        listed += [f"{name}/{file.name}" for file in sorted((folder / name).iterdir())]

    variable = fields.variable.astype(np.float32, copy=False)
    variable.attrs = {name: value for name, value in fields.attrs.items() if name not in _PACKING} | {
        "variable": str(fields.name or "fields"),
        "coordinates": " ".join(name for name in coordinates if name not in fields.dims),
    }
    step = int(np.clip(_CHUNK_BYTES * len(fields) // variable.nbytes, 1, len(fields)))
    array = StoredArray.create(folder / "fields", variable, (step, *fields.shape[1:]))
    if fields.chunks:
        # A whole number of stored chunks, and no smaller than need be, which keeps dask's graph small.
        blocks = (step * max(1, max(fields.chunks[0]) // step), *fields.shape[1:])
        variable.data.rechunk(blocks).store(array, lock=False)
    else:
        array[()] = variable.values
    (folder / MANIFEST).write_text("\n".join(listed), "utf-8")


def _encoded(variable: xr.Variable, name: str) -> xr.Variable:
    """A coordinate as plain numbers or text. Times follow the CF conventions."""
    plain = xr.Variable(variable.dims, variable.values, variable.attrs)
    if plain.dtype.kind in "mMO":
        plain = encode_cf_variable(plain, name=name)
    return plain.copy(data=np.array(plain.values.tolist(), str)) if plain.dtype.kind in "OT" else plain


def consolidate(store: Path, groups: Sequence[str]) -> None:
    """Copy all the metadata into `.zmetadata`, where xarray looks first. It is never all in memory."""
    with (store / ".zmetadata").open("w", encoding="utf-8") as out:
        out.write('{"zarr_consolidated_format": 1, "metadata": {".zgroup": {"zarr_format": 2}, ".zattrs": ')
        out.write((store / ".zattrs").read_text("utf-8"))
        for group in groups:
            for name in (store / group / MANIFEST).read_text("utf-8").splitlines():
                if name.endswith((".zattrs", ".zarray", ".zgroup")):
                    key = f"{group}/{name}"
                    out.write(f", {json.dumps(key)}: {(store / key).read_text('utf-8')}")
        out.write("}}")
