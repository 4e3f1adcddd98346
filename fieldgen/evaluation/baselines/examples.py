"""What the baselines ask of a context."""

import numpy as np
from numpy.typing import ArrayLike

from fieldgen.core.errors import FieldgenError
from fieldgen.evaluation.sets.masks import fill_gaps
from fieldgen.fields import as_fields, describe_grid
from fieldgen.fields.subsets import spread_out

_OFTEN = 0.02  # of the values: more than rounding puts at one number, and fewer than are dry in any rain


def read_examples(
    context: ArrayLike, count: int, periodic: bool | None
) -> tuple[np.ndarray, np.ndarray, bool]:
    """A copy as (sample, channel, y, x) with its gaps filled, where it has values, and whether it wraps."""
    examples = np.array(context, dtype=np.float64)
    if examples.ndim not in (3, 4) or not examples.size:
        raise FieldgenError(f"The context has shape {examples.shape}. Give (sample, [channel,] y, x).")
    if count < 1:
        raise FieldgenError(f"count is {count}. Ask for at least 1 field.")
    examples = examples.reshape(len(examples), -1, *examples.shape[-2:])
    examples = examples[~np.any(np.isnan(examples).all(axis=(2, 3)), axis=1)]
    if not len(examples) or np.isinf(examples).any():
        raise FieldgenError(
            "The context holds infinite values, or only NaN. Check the variable and its mask."
        )
    filled = np.stack([fill_gaps(channel) for channel in examples.swapaxes(0, 1)], axis=1)
    wraps = describe_grid(as_fields(context)).periodic if periodic is None else periodic
    return filled, np.any(~np.isnan(examples), axis=0), wraps


def sits_at_bound(channel: np.ndarray) -> bool:
    """Whether one channel's values (sample, ...) are often at their least where they vary, as rain is."""
    varied = channel[:, np.fmax.reduce(channel) > np.fmin.reduce(channel)]
    return bool(varied.size and np.mean(varied == np.nanmin(varied)) > _OFTEN)


def in_turn(examples: int, count: int) -> np.ndarray:
    """Which example each of `count` fields comes from. A round that is cut short still spans a record."""
    rounds, left = divmod(count, examples)
    whole = np.tile(np.arange(examples), rounds)
    return np.concatenate([whole, spread_out(examples, left)]) if left else whole
