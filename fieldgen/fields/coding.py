"""Unpack stored numbers, and turn the codes for missing values into NaN, as an array's attributes say.

xarray does the decoding. What is here finds the codes that it would leave in as data: those of the wrong type
or written as text, flags, NetCDF's default fill, values outside the valid range, and undeclared ones.

Real files disagree about `valid_range`: some give it unpacked, and some have true extremes beyond it. So a
value outside it is masked only if it is plainly a code, and is otherwise kept with a warning.
"""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import xarray as xr

from fieldgen.fields._geometry import on_earth

_MISSING = ("_FillValue", "missing_value", "fmissing_value", "CodeMissingValue")
PACKING = ("scale_factor", "add_offset")
CODING_ATTRIBUTES = (*_MISSING, *PACKING, "_Unsigned", "valid_range", "valid_min", "valid_max", "flag_values")
_NEGATIVE_CODES = np.array(
    [-999, -999.9, -999.99, -9999, -9999.9, -9999.99, -99999, -32767, -32768, -9.99e8], np.float32
)
_HUGE_CODES = np.array(
    [1e20, 9.999e20, 1e30, 9.99e33, 1e35, 1e36, 3.4e38, np.finfo(np.float32).max], np.float32
)
_USUAL_CODES = (99, 99.9, 99.99, 999, 999.9, 999.99, 8888, 9999, 9999.9, 9999.99, 99999, 999999, 9999999)
_HUGE = 1e15
_NEAR_LIMIT = 5


def _numbers(value: Any) -> np.ndarray:
    """An attribute as numbers. Some files write them as text."""
    values = np.ravel(value)
    if values.dtype.kind in "iuf":
        return values
    try:
        return np.array(
            [float(word) for text in values.astype(str) for word in text.replace(",", " ").split()]
        )
    except (TypeError, ValueError):
        return np.array([])


@dataclass(frozen=True)
class Mask:
    """Sets the codes among unpacked values to NaN. `valid` is the range as stated, perhaps `unpacked` too."""

    name: str
    stored: np.dtype
    dtype: np.dtype
    codes: np.ndarray
    packing: dict[str, Any]
    valid: tuple[float, float]
    unpacked: bool
    on_earth: bool
    attrs: dict[Any, Any]
    """Those that still hold of the masked values."""

    @property
    def scale(self) -> Any:
        return self.packing.get("scale_factor", 1)

    @property
    def offset(self) -> Any:
        return self.packing.get("add_offset", 0)

    def __call__(self, unpacked: np.ndarray) -> np.ndarray:
        values, is_packed = unpacked.astype(self.dtype), self.scale != 1 or self.offset != 0
        if self.codes.size or np.isfinite(self.valid).any():
            stored = (unpacked.astype(float) - self.offset) / self.scale if is_packed else unpacked
            stored = stored.astype(self.stored) if self.stored.kind == "f" else np.round(stored)
            values[np.isin(stored, self.codes)] = np.nan
            values[self._coded(stored, values)] = np.nan
        return mask_unstated_codes(values, self.name) if self.on_earth and not is_packed else values

    def _outside(self, values: np.ndarray, slack: float) -> np.ndarray:
        return (values < self.valid[0] - slack) | (values > self.valid[1] + slack)

    def _coded(self, stored: np.ndarray, values: np.ndarray) -> np.ndarray:
        known = ~np.isnan(values)
        slack = abs(float(self.scale)) if self.stored.kind != "f" and self.scale != 1 else 0.0
        as_unpacked = known & self._outside(values, slack)
        outside = as_unpacked if self.unpacked else known & self._outside(stored, 0)
        if not outside.any():
            return outside
        plain = self._looks_like_code(stored)
        if not (as_unpacked & ~plain).any() and np.count_nonzero(outside & ~plain) > known.sum() / 2:
            outside = as_unpacked  # The range has the stored type, and yet is in physical units.
        if (outside & ~plain).any():
            warnings.warn(
                f"{self.name} has values outside its valid range, {self.valid[0]:g} to {self.valid[1]:g}, "
                "that do not look like codes. They are kept: set them to NaN if they are no data.",
                stacklevel=1,
            )
        return outside & plain

    def _looks_like_code(self, stored: np.ndarray) -> np.ndarray:
        """Rows of nines, huge values, an integer type's last few, and whole negatives where none can be."""
        values = stored.astype(float)
        sizes = np.abs(values)
        found = (sizes >= _HUGE) | np.isin(sizes.astype(np.float32), np.array(_USUAL_CODES, np.float32))
        found |= (sizes > 2**15 - _NEAR_LIMIT) & (sizes <= 2**15) & (values % 1 == 0)
        if self.stored.kind in "iu":
            limits = np.iinfo(self.stored)
            found |= (values > limits.max - _NEAR_LIMIT) | (values < limits.min + _NEAR_LIMIT)
        if self.valid[0] == 0 and self.offset == 0 and (self.stored.kind == "f" or self.scale == 1):
            found |= (values < 0) & (values % 1 == 0)
        return found


def _stored_type(array: xr.DataArray) -> np.dtype:
    dtype, unsigned = array.dtype.newbyteorder("="), str(array.attrs.get("_Unsigned", "")).lower()
    if dtype.kind in "iu" and unsigned in ("true", "false"):
        return np.dtype(f"{'u' if unsigned == 'true' else 'i'}{dtype.itemsize}")
    return dtype


def _as_stored(values: np.ndarray, array: xr.DataArray) -> np.ndarray:
    """Numbers from attributes, rounded and signed as the array's own values are."""
    stored = _stored_type(array)
    if stored.kind == "f":
        with np.errstate(over="ignore"):
            return values.astype(stored)
    return (
        values.astype(stored) if values.dtype.kind in "iu" and values.itemsize == stored.itemsize else values
    )


def _valid_range(array: xr.DataArray) -> np.ndarray:
    attrs = array.attrs
    if (both := _numbers(attrs.get("valid_range", ()))).size == 2:
        return _as_stored(both, array)
    ends = {"valid_min": -np.inf, "valid_max": np.inf}
    found = [_as_stored(_numbers(attrs.get(name, ())), array) for name in ends]
    return np.array([end[0] if end.size else none for end, none in zip(found, ends.values(), strict=True)])


def _has_float_range(attrs: Mapping[Any, Any]) -> bool:
    stated = (_numbers(attrs[name]) for name in ("valid_range", "valid_min", "valid_max") if name in attrs)
    return any(values.dtype.kind == "f" for values in stated)


def unpacked(array: xr.DataArray, default_fill: bool = False) -> tuple[xr.DataArray, Mask]:
    """Stored values as xarray decodes them, lazily, and the mask for the codes that it cannot be told of."""
    mask = _mask_for(array, default_fill)
    coding = dict(mask.packing)
    if mask.codes.size:
        coding["missing_value"] = mask.codes
    if mask.stored.kind != array.dtype.kind:
        coding["_Unsigned"] = str(mask.stored.kind == "u").lower()
    stored = array.variable.copy(deep=False)
    stored.attrs, stored.encoding = coding, {}
    with warnings.catch_warnings(action="ignore", category=xr.SerializationWarning):  # Of several codes.
        values = xr.decode_cf(xr.Dataset({"values": stored}))["values"].variable
    values.attrs = mask.attrs
    result = xr.DataArray(values, array.coords, name=array.name)
    result.encoding = dict(array.encoding)
    dtype = values.dtype if values.dtype.kind == "f" else np.result_type(values.dtype, np.float32)
    return result, replace(mask, codes=np.empty(0), dtype=dtype)


def _mask_for(array: xr.DataArray, default_fill: bool) -> Mask:
    """For an array of stored values. `default_fill` masks what NetCDF puts in cells never written."""
    attrs, stored = array.attrs, _stored_type(array)
    packing = {name: values[0] for name in PACKING if (values := _numbers(attrs.get(name, ()))).size}
    scale = packing.get("scale_factor", 1)
    codes = [code for name in _MISSING for code in _as_stored(_numbers(attrs.get(name, ())), array)]
    if default_fill and (stored.kind == "f" or (stored.itemsize > 1 and not codes)):
        from netCDF4 import default_fillvals

        codes += list(_as_stored(np.array([default_fillvals[array.dtype.str[1:]]], array.dtype), array))
    low, high = sorted(map(float, _valid_range(array)))
    # Flags are the very values of a map of classes. In a measured quantity they mark land, coast or cloud.
    flags = _as_stored(_numbers(attrs.get("flag_values", ())), array)
    has_range = np.isfinite([low, high]).any()
    masked_flags = [flag for flag in flags if (not low <= flag <= high if has_range else scale != 1)]
    kept = ("flag_values", "flag_meanings") if flags.size and not masked_flags else ()
    return Mask(
        name=str(array.name),
        stored=stored,
        dtype=np.result_type(stored, np.float32),
        codes=np.array(codes + masked_flags),
        packing=packing,
        valid=(low, high),
        unpacked=stored.kind != "f" and _has_float_range(attrs),
        on_earth=on_earth(array),
        attrs={
            name: value
            for name, value in attrs.items()
            if name in kept or name not in (*CODING_ATTRIBUTES, "flag_meanings")
        },
    )


def mask_unstated_codes(values: np.ndarray, name: str) -> np.ndarray:
    """Mask, in place, a usual code such as -9999 that lies far from all the other values.

    Only for data on the Earth: in a simulation's own units, any number may be a value.
    """
    for extreme in (np.fmin, np.fmax) if values.size else ():
        code = extreme.reduce(values, None)
        with np.errstate(over="ignore"):
            if not (abs(np.float32(code)) in _HUGE_CODES or np.float32(code) in _NEGATIVE_CODES):
                continue
        rest = values[(values != code) & ~np.isnan(values)]
        if not rest.size or np.abs(rest - code).min() > min(np.ptp(rest), 0.9 * abs(code)):
            warnings.warn(
                f"{name} holds {code:g}, which its file does not declare as a code. It is taken as missing.",
                stacklevel=1,
            )
            values[values == code] = np.nan
    return values


def without_codes(array: xr.DataArray) -> xr.DataArray:
    """An array as xarray opened it, less the codes that xarray leaves in and fieldgen's reader masks.

    Arithmetic drops an array's encoding, so one whose values were changed is left alone.
    """
    encoding = array.encoding
    if not {"source", "dtype"} <= set(encoding) or "format" in encoding or array.dtype.kind not in "iuf":
        return array
    stated = {name: encoding[name] for name in CODING_ATTRIBUTES if encoding.get(name) is not None}
    missing = [stated[name] for name in _MISSING if name in stated]
    is_plain = "_FillValue" in stated and len({repr(np.ravel(code).tolist()) for code in missing}) == 1
    if (is_plain and not set(CODING_ATTRIBUTES) & set(array.attrs)) or set(PACKING) & set(array.attrs):
        return array
    stored = array.copy(deep=False, data=np.broadcast_to(np.zeros((), encoding["dtype"]), array.shape))
    dtype = np.result_type(array.dtype, np.float32)
    mask = replace(_mask_for(stored.assign_attrs(stated), default_fill=True), dtype=dtype)
    data = array.chunk(dict.fromkeys(array.dims[:-2], "auto")).data
    masked = array.copy(deep=False, data=data.map_blocks(mask, dtype=dtype, meta=np.empty(0, dtype)))
    masked.attrs = mask.attrs
    masked.encoding = {name: encoding[name] for name in set(encoding) - {*stated, "dtype"}}
    return masked
