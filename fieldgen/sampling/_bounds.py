"""Keep samples within what their variable can be.

A diffusion model puts no mass on one exact value, and rain is exactly zero much of the time. So an
intermittent channel is quantile-mapped onto the context's values. The map comes from pilot samples
with a seed of their own: it is fixed for a context, and no sample depends on the others drawn with it.
"""

import re
from collections.abc import Callable

import numpy as np
import xarray as xr
from torch import Tensor

from fieldgen.models import Layout
from fieldgen.models.frames.regional import find_intermittent

_PRECIPITATION = re.compile(
    r"^(tp|cp|lsp|pr|prc|prate|mtpr|sf)$|precip|(?<![a-z])rain|snowfall", re.IGNORECASE
)
_LEVELS = np.concatenate([np.linspace(0, 0.99, 991), 1 - np.logspace(-2.1, -4, 20)])


def _is_precipitation(fields: xr.DataArray) -> list[bool]:
    if "channel" in fields.coords:
        return [bool(_PRECIPITATION.search(str(name))) for name in fields["channel"].values]
    labels = [fields.name, fields.attrs.get("standard_name"), fields.attrs.get("long_name")]
    return [any(_PRECIPITATION.search(str(label)) for label in labels)] * fields.sizes.get("channel", 1)


class Bounds:
    """Call it on samples (field, channel, y, x). `pilot` draws such samples, and is called only if needed."""

    def __init__(
        self, fields: xr.DataArray, context: Tensor, layout: Layout, pilot: Callable[[], np.ndarray]
    ) -> None:
        values = context[0].numpy()
        least, self._greatest = layout.value_range or (-np.inf, np.inf)
        # Packing leaves dry cells a hair below zero, but an anomaly of rain is truly negative.
        non_negative = np.nanmin(values, (0, 2, 3)) >= -1e-3 * np.nanmax(values, (0, 2, 3))
        self._least = np.where(_is_precipitation(fields) & non_negative, 0, least)[:, None, None]
        channels = [] if layout.value_range else np.flatnonzero(find_intermittent(context)[0]).tolist()
        drawn = pilot() if channels else values
        self._maps = {
            channel: [np.nanquantile(source[:, channel], _LEVELS) for source in (drawn, values)]
            for channel in channels
        }

    def __call__(self, samples: np.ndarray) -> np.ndarray:
        for channel, (source, target) in self._maps.items():
            values = samples[:, channel]
            # Past the last quantile, values grow as the root of their excess, so new extremes are possible.
            excess = np.maximum((values - target[0]) / max(source[-1] - target[0], 1e-30), 1)
            mapped = np.interp(values, source, target)
            samples[:, channel] = target[0] + (mapped - target[0]) * np.sqrt(excess)
        return np.clip(samples, self._least, self._greatest).astype(np.float32)
