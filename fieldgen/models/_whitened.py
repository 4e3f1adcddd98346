"""The default model: a network that diffuses fields whitened by their context.

Untrained, it samples the Gaussian fitted to the context. Training is spent on what that lacks.
"""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor

from fieldgen._devices import mixed_precision
from fieldgen.models._base import FrameSizes, Layout, Reading
from fieldgen.models._drift import STEPS, DriftCorrection, measure_drift, rates_at
from fieldgen.models._network import NetworkOperator, NetworkSettings
from fieldgen.models._shell_gains import ShellGains
from fieldgen.models.frames import PeriodicFrame, RegionalFrame, whitening_frame
from fieldgen.models.frames._shells import WhiteningFrame
from fieldgen.models.frames._spectrum_prior import SpectrumPrior

_CALIBRATION_TASKS = 16
_CALIBRATION_CONTEXT = 64


class WhitenedSettings(NetworkSettings):
    """Both additions to the network can be turned off, to see what each is worth."""

    spectrum_prior: bool = True
    drift_correction: bool = True


class WhitenedOperator(NetworkOperator):
    """On a periodic grid it also has a prior over spectra, and a network across shells."""

    settings_type = WhitenedSettings
    settings: WhitenedSettings

    def __init__(self, layout: Layout, settings: WhitenedSettings) -> None:
        super().__init__(layout, settings)
        self.prior, self.drift = SpectrumPrior(), DriftCorrection()
        self.gains = ShellGains(layout.channels, settings.embedding) if layout.periodic else None
        self.calibration_share = 0.06 if settings.drift_correction else 0.0

    def _frame_sizes(self) -> FrameSizes:
        return whitening_frame(self.layout).sizes(self.layout)

    def _frame(self, context: Tensor) -> WhiteningFrame:
        if self.layout.periodic:
            return PeriodicFrame(context, self.layout, self.prior)
        return RegionalFrame(context, self.layout)

    def prepare(self, tasks: Sequence[Tensor]) -> None:
        super().prepare(tasks)
        if self.layout.periodic and self.settings.spectrum_prior:
            alike = (fields for fields in tasks if fields.shape[-2:] == self.layout.shape)
            self.prior.fit([PeriodicFrame(fields[None], self.layout).resolved_spectra[0] for fields in alike])

    @torch.no_grad()
    def calibrate(self, tasks: Sequence[Tensor], effort: float) -> None:
        if not self.settings.drift_correction:
            return
        chosen = (
            torch.linspace(0, len(tasks) - 1, min(len(tasks), _CALIBRATION_TASKS)).round().long().tolist()
        )
        count = max(4, min(512, int(effort / (STEPS * len(chosen)))))
        generator, device = torch.Generator().manual_seed(0), self.drift.rates.device
        summaries, rates = [], []
        for index in chosen:
            fields = tasks[index]
            context = fields[torch.randperm(len(fields), generator=generator)[:_CALIBRATION_CONTEXT]]
            noise = torch.randn(1, count, *fields.shape[1:], generator=generator).to(device)
            with mixed_precision(device):
                reading = super().read(context[None].to(device))
                assert isinstance(reading.frame, WhiteningFrame)
                rates.append(measure_drift(self.denoiser(reading), reading.frame, noise))
            summaries.append(reading.frame.summary)
        self.drift.fit(summaries, rates)

    def read(self, context: Tensor) -> Reading:
        reading = super().read(context)
        return replace(reading, drift=self.drift(reading.frame))

    def velocity(self, noisy: Tensor, angle: Tensor, reading: Reading) -> Tensor:
        velocity = super().velocity(noisy, angle, reading)
        if reading.drift is None:
            return velocity
        assert isinstance(reading.frame, WhiteningFrame)
        return velocity + reading.frame.scale_shells(noisy, rates_at(reading.drift, angle))

    def _predict(self, fields: Tensor, condition: Tensor, reading: Reading) -> Tensor:
        if self.gains is None:
            return super()._predict(fields, condition, reading)
        assert isinstance(reading.frame, PeriodicFrame)
        own = self.gains.own_spectrum(reading.frame, fields)
        condition = condition + self.gains.embed(own)
        return self.gains(reading.frame, fields, own, condition, super()._predict(fields, condition, reading))
