"""The context's anomalies, the model's reading of them, and the way back to fields."""

from collections.abc import Callable

import numpy as np
import torch

from fieldgen.fields import Channel
from fieldgen.sampling.fitted import FittedContext
from fieldgen.sampling.reconstruction._bounds import Bounds
from fieldgen.sampling.reconstruction._climatology import Climatology, near
from fieldgen.sampling.reconstruction._prior import prior_of
from fieldgen.sampling.reconstruction._rain import Anamorphosis, DryThreshold, RainMaps
from fieldgen.sampling.reconstruction._target import Target
from fieldgen.sampling.record.dates import Dates


class Anomalies:
    """For `dated` cases the record's cycle and trend are taken out, and each case gets those of its date.

    For others they stay in, as part of what the observations must reveal.
    """

    def __init__(self, fit: FittedContext, target: Target, dated: bool) -> None:
        self._channels, self._shape = target.channels, target.shape
        self._record = fit.cellwise if dated else None
        self.wraps, self.dtype = target.grid.wraps, target.values.dtype
        self._period = self._by_cell([one.period or 0 for one in target.channels])
        self._centre = self._by_cell(list(map(_centre, target.values.swapaxes(0, 1), target.channels)))
        if self._record:
            chosen = self._record.choose(fit.most)
            self._shown = self._record.anomalies(chosen).reshape(-1, self._centre.size)
        else:
            values = near(target.values.reshape(-1, self._centre.size), self._centre, self._period)
            self._shown = (values - self._centre).astype(np.float32)
        context = torch.from_numpy(self._shown).view(1, -1, *self._shape).to(fit.device)
        self.prior = prior_of(fit.model, context, fit.options.steps)
        self.bounds = Bounds(target, self.prior.free)
        self.rain_maps: dict[bool, RainMaps] = {}
        """With kriging and without. They serve every set of observations."""

    def _by_cell(self, by_channel: list[float] | np.ndarray) -> np.ndarray:
        return np.repeat(by_channel, self._shape[1] * self._shape[2])

    def climatology(self, date: Dates | None) -> Climatology:
        if self._record is None:
            ones = np.ones_like(self._centre)
            return Climatology(self._centre, ones, ones == 0, self._period)
        offset, gain = (np.nan_to_num(one[0].ravel()) for one in self._record.affine(date))
        return Climatology(offset, gain, self._by_cell(self._record.rooted), self._period)

    def map_rain(self, kind: type[Anamorphosis | DryThreshold], pilot: Callable[[], np.ndarray]) -> RainMaps:
        """`pilot` draws anomalies (field, cell). It is called only if some channel is like rain."""
        numbers, maps, drawn = self._by_cell(np.arange(len(self._channels))), [], None
        for number, channel in enumerate(self._channels):
            cells = (numbers == number) & self.prior.free
            if cells.any() and (channel.is_intermittent or (channel.is_rain and kind is Anamorphosis)):
                drawn, true = pilot() if drawn is None else drawn, self._shown[:, cells]
                is_dry = (true <= true.min() + channel.round_off) & channel.is_intermittent
                maps.append((cells, kind(drawn[:, cells], true, is_dry)))
        return RainMaps(maps)


def _centre(values: np.ndarray, channel: Channel) -> float:
    """The mean direction, or an offset that would leave float32 too few digits for the rest, or else 0."""
    if channel.period:
        turns = np.nanmean(np.exp(2j * np.pi * values / channel.period))
        return float(np.angle(turns) * channel.period / (2 * np.pi))
    return float(np.nanmin(values)) if values.dtype == np.float64 else 0.0
