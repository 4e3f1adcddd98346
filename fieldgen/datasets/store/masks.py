"""Tell which cells have data."""

import warnings

import numpy as np

ONE_MASK = "Mask every cell that is ever missing, with xarray's data.where(data.notnull().all('time'))"


def has_data(chunk: np.ndarray) -> np.ndarray:
    """Where every channel has a value, as (sample, y, x)."""
    return np.isfinite(chunk).reshape(len(chunk), -1, *chunk.shape[-2:]).all(1)


def warn_of_moving_mask() -> None:
    """Say that a task can be neither trained on nor a context, and how to mend its files."""
    warnings.warn(
        "The missing cells differ from one time to another, and training and sampling need one mask for all "
        f"the fields of a task. {ONE_MASK}, and build again.",
        stacklevel=2,
    )
