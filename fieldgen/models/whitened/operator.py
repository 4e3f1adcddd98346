"""A network that diffuses fields whitened by their context.

Untrained, it samples the Gaussian fitted to the context. Training is spent on what that lacks.
"""

from collections.abc import Sequence
from typing import Literal

import torch
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor

from fieldgen.core.devices import mixed_precision
from fieldgen.core.errors import FieldgenError
from fieldgen.diffusion import Denoiser
from fieldgen.diffusion.drift import STEPS, Drift, measure_drift, with_unit_power
from fieldgen.diffusion.guidance import guide
from fieldgen.models._base import Frame, Layout, Reading
from fieldgen.models._network import NetworkOperator, NetworkSettings
from fieldgen.models.frames import PeriodicFrame, RegionalFrame
from fieldgen.models.frames.shells import WhiteningFrame
from fieldgen.models.frames.spectrum_prior import SpectrumPrior
from fieldgen.models.whitened._learned_drift import LearnedDrift
from fieldgen.models.whitened._shell_gains import ShellGains

_CALIBRATION_TASKS = 16
_CALIBRATION_CONTEXT = 64
_PILOT_CELLS, _MOST_PILOT_CELLS = 2**15, 2**21
_PAIRS_FOR_A_MEAN = 32
_MOST_PATTERNS, _PAIRS_A_PATTERN = 16, 4
_WIDTHS = {32: (32, 48), 64: (48, 64, 96), 128: (64, 96, 128, 192)}
"""By the grid's shorter side: enough levels to bring it down to 8 cells."""


class WhitenedSettings(NetworkSettings):
    """A setting that is left empty gets the value that suits the grid."""

    frame: str = ""
    widths: tuple[PositiveInt, ...] = ()
    depth: PositiveInt = 2
    spectrum_prior: bool = True
    """On a periodic grid, refine the context's spectrum by those of the training tasks."""
    guidance: PositiveFloat | None = None
    """The factor on the network's departure from the Gaussian, when sampling."""
    drift: Literal["training", "context", "patterns", "off"] | None = None
    """Where the drift is measured: once on the training tasks, or anew for each context. `patterns` is
    `context`, and on a region also holds the variance of the context's leading EOFs."""

    def for_grid(self, layout: Layout) -> "WhitenedSettings":
        """Regions differ too much for one to predict another's drift, and guidance does not help them."""
        frame, guidance, drift = (
            ("periodic", 1.2, "training") if layout.periodic else ("regional", 1.0, "patterns")
        )
        if layout.value_range and layout.channels == 1 and not layout.periodic:
            guidance, drift = 1.2, "off"  # On sketches, holding the variance turns the paper grey.
        widths = _WIDTHS[min((side for side in _WIDTHS if side >= min(layout.shape)), default=max(_WIDTHS))]
        suited = {"frame": frame, "widths": widths, "guidance": guidance, "drift": drift}
        return self.model_copy(update={name: getattr(self, name) or value for name, value in suited.items()})


class WhitenedOperator(NetworkOperator):
    """On a periodic grid it also has a prior over spectra, and a network across shells."""

    settings_type = WhitenedSettings
    settings: WhitenedSettings

    def __init__(self, layout: Layout, settings: WhitenedSettings) -> None:
        super().__init__(layout, settings.for_grid(layout))
        if self.settings.drift != "off" and not issubclass(self.frame_type, WhiteningFrame):
            raise FieldgenError(
                f"The frame {self.settings.frame!r} has no shells to hold the drift in. Set drift=off."
            )
        self.prior, self.drift = SpectrumPrior(), LearnedDrift()
        is_periodic = issubclass(self.frame_type, PeriodicFrame)
        self.gains = ShellGains(layout.channels, settings.embedding) if is_periodic else None
        self.calibration_share = 0.12 if self.settings.drift == "training" else 0.0

    def _frame(self, context: Tensor) -> Frame:
        if issubclass(self.frame_type, PeriodicFrame):
            return self.frame_type(context, self.layout, self.prior)
        return super()._frame(context)

    def _predict(self, fields: Tensor, condition: Tensor, reading: Reading) -> Tensor:
        if self.gains is None:
            return super()._predict(fields, condition, reading)
        assert isinstance(reading.frame, PeriodicFrame)
        own = self.gains.own_spectrum(reading.frame, fields)
        condition = condition + self.gains.embed(own)
        return self.gains(reading.frame, fields, own, condition, super()._predict(fields, condition, reading))

    def prepare(self, tasks: Sequence[Tensor]) -> None:
        super().prepare(tasks)
        self.adapt(tasks)

    def adapt(self, tasks: Sequence[Tensor]) -> None:
        self.prior = SpectrumPrior()
        if issubclass(self.frame_type, PeriodicFrame) and self.settings.spectrum_prior:
            alike = (fields for fields in tasks if fields.shape[-2:] == self.layout.shape)
            self.prior.fit([PeriodicFrame(fields[None], self.layout).resolved_spectra[0] for fields in alike])

    @torch.no_grad()
    def calibrate(self, tasks: Sequence[Tensor], effort: float) -> None:
        if self.settings.drift != "training":
            return
        chosen = torch.linspace(0, len(tasks) - 1, min(len(tasks), _CALIBRATION_TASKS)).round().long()
        count = max(4, min(512, int(effort / (STEPS * len(chosen)))))
        generator, device = torch.Generator().manual_seed(0), self.drift.rates.device
        frames, drifts = [], []
        for fields in (tasks[index] for index in chosen.tolist()):
            context = fields[torch.randperm(len(fields), generator=generator)[:_CALIBRATION_CONTEXT]]
            noise = torch.randn(1, count, *fields.shape[1:], generator=generator)
            with mixed_precision(device):
                reading = self.read(context[None].to(device))
                frames.append(_whitening(reading))
                noise = with_unit_power(noise.to(device), frames[-1].groups)
                drifts.append(measure_drift(self._guided(reading), frames[-1].groups, noise, False))
        self.drift.fit(frames, drifts)

    def denoiser(self, reading: Reading) -> Denoiser:
        guided = self._guided(reading)
        if self.settings.drift == "off" or (
            self.settings.drift == "training" and not self.drift.rates.numel()
        ):
            return guided
        frame = _whitening(reading)
        drift = self.drift(frame) if self.settings.drift == "training" else self._pilot(guided, frame)
        return drift.correct(guided, frame.groups)

    def _guided(self, reading: Reading) -> Denoiser:
        return guide(super().denoiser(reading), self.settings.guidance or 1)

    @torch.no_grad()
    def _pilot(self, denoiser: Denoiser, frame: WhiteningFrame) -> Drift:
        """Its noise is fixed, and comes in opposite pairs so that its mean is zero.

        Beyond 256×256 it has fewer fields. Those are enough for the shells, but not for a map of the mean.
        """
        cells = frame.shape.numel()
        pairs = max(_PAIRS_FOR_A_MEAN, min(128, _PILOT_CELLS // cells))
        pairs = max(1, min(pairs, _MOST_PILOT_CELLS // cells))
        shape = len(frame.summary), pairs, self.layout.channels, *frame.shape
        noise = torch.randn(shape, generator=torch.Generator().manual_seed(0)).to(frame.summary.device)
        directions = None
        if (
            self.settings.drift == "patterns"
            and isinstance(frame, RegionalFrame)
            and pairs >= _PAIRS_A_PATTERN
        ):
            directions = frame.leading_directions(min(_MOST_PATTERNS, pairs // _PAIRS_A_PATTERN))
        noise = torch.cat([noise, -noise], 1)
        return measure_drift(denoiser, frame.groups, noise, pairs >= _PAIRS_FOR_A_MEAN, directions)


def _whitening(reading: Reading) -> WhiteningFrame:
    assert isinstance(reading.frame, WhiteningFrame)
    return reading.frame
