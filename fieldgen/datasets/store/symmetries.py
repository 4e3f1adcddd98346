"""The symmetries that a task may have, and what a reflection does to each channel."""

from collections.abc import Sequence

import numpy as np

from fieldgen.core.errors import FieldgenError, unknown

SYMMETRIES = ("shift_x", "shift_y", "flip_x", "flip_y", "transpose")
MIRRORS = ("scalar", "pseudoscalar", "x", "y")
"""What a channel is: like temperature, like vorticity, or a vector's component along x or along y."""


def check_symmetries(symmetries: Sequence[str]) -> list[str]:
    """Return `symmetries` if each is one of `SYMMETRIES`."""
    for name in symmetries:
        if name not in SYMMETRIES:
            raise unknown("symmetry", name, SYMMETRIES)
    return list(symmetries)


def shifts_both_ways(symmetries: Sequence[str]) -> bool:
    """Whether fields with these symmetries have the same statistics at every place."""
    return {"shift_x", "shift_y"} <= set(symmetries)


def check_mirror(mirror: Sequence[str], channels: int, transposed: bool) -> list[str]:
    """Return `mirror` if it describes that many channels, which can be `transposed` if need be."""
    if isinstance(mirror, str) or len(mirror) != channels:
        raise FieldgenError(
            f"mirror is {mirror!r}, and the fields have {channels} channels. List one of "
            f"{', '.join(MIRRORS)} for each."
        )
    for kind in mirror:
        if kind not in MIRRORS:
            raise unknown("mirror", kind, MIRRORS)
    if transposed and mirror.count("x") != mirror.count("y"):
        raise FieldgenError(
            f"A transpose swaps a vector's components, and mirror is {mirror!r}. Give every x its y, or "
            "leave transpose out of the symmetries."
        )
    return list(mirror)


def reflect(
    fields: np.ndarray,
    mirror: Sequence[str],
    flip_y: bool = False,
    flip_x: bool = False,
    transpose: bool = False,
) -> np.ndarray:
    """A copy of `fields` (..., channel, y, x), flipped and then transposed.

    Each of the three negates a pseudoscalar. A flip negates the components along its axis, and a transpose
    swaps the first x component with the first y component, the second with the second, and so on.
    """
    kinds = np.array(check_mirror(mirror, fields.shape[-3], transpose))
    odd = (int(flip_y) + int(flip_x) + int(transpose)) % 2
    negated = {"scalar": False, "pseudoscalar": odd, "x": flip_x, "y": flip_y}
    signs = np.array([-1 if negated[kind] else 1 for kind in mirror], fields.dtype)
    fields = fields[..., :: -1 if flip_y else 1, :: -1 if flip_x else 1] * signs[:, None, None]
    if not transpose:
        return fields
    order = np.arange(len(kinds))
    order[kinds == "x"], order[kinds == "y"] = np.flatnonzero(kinds == "y"), np.flatnonzero(kinds == "x")
    return fields.swapaxes(-2, -1).take(order, axis=-3)
