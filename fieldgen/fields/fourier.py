"""Periodic resampling, for the solver and for the reader alike."""

import numpy as np

from fieldgen.core.arrays import Array, fft_for, namespace


def resample_periodic(fields: Array, shape: tuple[int, int]) -> Array:
    """Cut or pad the spectrum of fields (..., y, x) to fit `shape`.

    The coarser grid's Nyquist modes are left zero. That grid holds their cosine but not their sine, so
    keeping them would make the result depend on where the grid starts.
    """
    last_y, last_x = ((min(old, new) - 1) // 2 for old, new in zip(fields.shape[-2:], shape, strict=True))
    kept = np.s_[..., np.arange(-last_y, last_y + 1), : last_x + 1]
    fft = fft_for(fields)
    source = fft.rfft2(fields, norm="forward")
    target = namespace(source).zeros(
        (*fields.shape[:-2], shape[0], shape[1] // 2 + 1), dtype=source.dtype, device=source.device
    )
    target[kept] = source[kept]
    return fft.irfft2(target, shape, norm="forward")
