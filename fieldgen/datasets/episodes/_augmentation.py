"""More fields from a task's symmetries, and more tasks from its mirror images."""

from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from fieldgen.datasets.store.symmetries import reflect


def by_symmetry(
    fields: np.ndarray, symmetries: Sequence[str], mirror: Sequence[str], random: np.random.Generator
) -> np.ndarray:
    """Apply a random element of a task's symmetry group to each field of (field, channel, y, x)."""
    count, _, height, width = fields.shape
    can_shift = ["shift_y" in symmetries, "shift_x" in symmetries]
    can_reflect = [
        "flip_y" in symmetries,
        "flip_x" in symmetries,
        "transpose" in symmetries and height == width,
    ]
    shifts = random.integers((height, width), size=(count, 2)) * can_shift
    reflections = random.integers(2, size=(count, 3)) * can_reflect
    windows = sliding_window_view(np.tile(fields, (2, 2)), (height, width), (2, 3))
    result = windows[np.arange(count), :, height - shifts[:, 0], width - shifts[:, 1]]
    for reflection in set(map(tuple, reflections.tolist())) - {(0, 0, 0)}:
        chosen = (reflections == reflection).all(1)
        result[chosen] = reflect(result[chosen], mirror, *reflection)
    return result


def as_another_task(fields: np.ndarray, periodic: bool, random: np.random.Generator) -> np.ndarray:
    """Mirror, shift, negate and reorder all the fields alike. Channels that are never negative stay so."""
    flip_y, flip_x = random.choice([-1, 1], 2)
    fields = fields[:, random.permutation(fields.shape[1]), ::flip_y, ::flip_x]
    if periodic:
        fields = np.roll(fields, random.integers(fields.shape[-2:]), (2, 3))
    negated = (random.random(fields.shape[1]) < 0.5) & (fields < 0).any((0, 2, 3))
    return np.where(negated.reshape(-1, 1, 1), -fields, fields)
