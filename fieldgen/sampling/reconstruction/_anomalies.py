"""The context's anomalies, the model's reading of them, and the way back to fields."""

import copy
from collections.abc import Callable

import numpy as np
import torch

from fieldgen.sampling.fitted import FittedContext
from fieldgen.sampling.reconstruction._bounds import Bounds
from fieldgen.sampling.reconstruction._climatology import Climatology
from fieldgen.sampling.reconstruction._prior import prior_of
from fieldgen.sampling.reconstruction._rain import RainMap, RainMaps
from fieldgen.sampling.reconstruction._target import Target
from fieldgen.sampling.record.dates import Dates
from fieldgen.sampling.record.likeness import usual_stride


class Anomalies:
    """For `dated` cases the record's cycle and trend are taken out, and each case gets those of its date.

    For others they stay in, as part of what the observations must reveal. The model is not shown the
    fields that are `left_out`.
    """

    def __init__(self, fit: FittedContext, target: Target, dated: bool, left_out: np.ndarray) -> None:
        self._record = record = copy.copy(fit.cellwise)
        if not dated:
            record.dates = record.cycle = None
        self._shape, self.wraps, self.dtype = target.shape, target.grid.wraps, record.dtype
        self._period = self._by_cell([one.period or 0 for one in target.channels])
        # On a region, the covariance gains even from fields that are nearly the same.
        stride = usual_stride(record, True) if target.grid.periodic else 1
        shown = record.anomalies(record.choose(fit.most, np.flatnonzero(~left_out), stride))
        self._shown = shown.reshape(len(shown), -1)
        self.prior = prior_of(fit.model, torch.from_numpy(shown)[None].to(fit.device), fit.options.steps)
        self.bounds = Bounds(target, self.prior.free)
        self.rain_maps: dict[bool, RainMaps] = {}
        """With kriging and without. They serve every set of observations."""

    def _by_cell(self, by_channel: list[float] | np.ndarray) -> np.ndarray:
        return np.repeat(by_channel, self._shape[1] * self._shape[2])

    def of(self, places: np.ndarray) -> np.ndarray:
        """Those of some fields of the context, each as it is."""
        record = self._record
        return record.without_cycle(record.survey.read(places), record.dates and record.dates[places])

    def climatology(self, date: Dates | None) -> Climatology:
        offset, gain = (np.nan_to_num(one[0].ravel()) for one in self._record.affine(date))
        return Climatology(offset, gain, self._by_cell(self._record.rooted), self._period)

    def map_rain(self, kriging: bool, pilot: Callable[[], np.ndarray]) -> RainMaps:
        """`pilot` draws anomalies (field, cell). It is called only if some channel is like rain."""
        numbers, maps, drawn = self._by_cell(np.arange(self._shape[0])), [], None
        for number, channel in enumerate(self._record.channels):
            cells = (numbers == number) & self.prior.free
            if cells.any() and (channel.is_intermittent or (channel.is_rain and kriging)):
                drawn, true = pilot() if drawn is None else drawn, self._shown[:, cells]
                is_dry = (true <= true.min() + channel.round_off) & channel.is_intermittent
                maps.append((cells, RainMap(drawn[:, cells], true, is_dry, lighten=kriging)))
        return RainMaps(maps)
