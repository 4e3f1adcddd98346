"""The way from noise to fields for one context, worked out once on a pilot and then followed by every sample.

At each step the regressions are fitted to the noised context. Errors add up over the steps, so the pilot is
compared with that noised context too. Two corrections follow: a nudge along the features that restores their
correlation with the field, and a gain for each shell that restores its power. The nudge also cancels the
pilot's own chance errors, which weakens the pilot and no other sample, so the gain is measured on a second
set, the witnesses. All of this is recorded, so a sample depends only on its own noise.
"""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor

from fieldgen.diffusion.process import Noise
from fieldgen.models.readout._couplings import couplings
from fieldgen.models.readout._regression import predict
from fieldgen.models.readout.basis import full_precision
from fieldgen.models.readout.denoiser import Denoised, Fit, ReadoutDenoiser
from fieldgen.models.readout.reading import ContextReading, fields_that_fit

STEPS = 12
QUIET_START = 0.28
"""In this first share of the time a free sample's velocity is small, and grows from zero almost in a line."""
FEEDBACK = 4.8
"""The share of the gap in the correlations that one step closes, times the number of steps."""
_MOST_FEEDBACK = 0.35
"""A step that closes much more than this overshoots."""
_PILOT_VALUES, _FEWEST_IN_PILOT, _MOST_IN_PILOT = 2**18, 8, 32
_DOUBT = 100.0
"""A gap that is measured on this many of the context's values is half believed."""
_PILOT_DOUBT = 4.0
"""The same for the pilot's values, for each feature. A nudge that fits their chance errors is unstable."""


class Step(NamedTuple):
    """Each mode goes from the angle of `time` to that of `next_time`."""

    time: Tensor
    next_time: Tensor
    fits: Sequence[Fit]
    nudge: Tensor
    """Weights of the last regression's features and of the couplings, whose sum is added to the latent."""
    gain: Tensor
    """For each shell."""


class Course:
    """Call it with a source of noise, to get latents (episode, field, channel, y, x).

    It integrates the probability flow by second-order Adams–Bashforth, or if `stochastic` takes the ancestral
    steps of the reverse diffusion. The first evaluation comes after the `skipped` share of the time.
    """

    @torch.no_grad()
    def __init__(
        self,
        denoiser: ReadoutDenoiser,
        reading: ContextReading,
        steps: int = STEPS,
        stochastic: bool = False,
        feedback: float = FEEDBACK,
        skipped: float = 0.0,
    ) -> None:
        self.denoiser, self.reading, self._stochastic = denoiser, reading, stochastic
        examples, live, scales = reading.frame.examples, reading.frame.live, reading.frame.scales
        random = torch.Generator().manual_seed(0)
        wanted = min(max(_PILOT_VALUES // examples.shape[2:].numel(), _FEWEST_IN_PILOT), _MOST_IN_PILOT)
        shape = (len(examples), fields_that_fit(examples, wanted), *examples.shape[2:])

        def noise() -> Tensor:
            values = torch.randn(shape, generator=random).to(live.device) * live
            return values * scales.shells.spread(self._power(values).clamp_min(1e-12).rsqrt())

        self.steps: list[Step] = []
        pilot, witnesses = noise(), noise()
        previous = witnessed = None
        times = torch.linspace((1 - skipped) * math.pi / 2, 0, steps + 1, device=live.device)
        for time, next_time in pairwise(times[:, None].expand(-1, len(examples))):
            angle = reading.schedule(time)[0]
            fits, wanted_links, values = self._lesson(angle, random)
            denoised = self._coupled(denoiser(reading.portrait, pilot, angle, fits), pilot, angle)
            with full_precision(pilot):
                nudge = self._nudge(pilot, denoised, wanted_links, values)
            nudge *= min(feedback / steps, _MOST_FEEDBACK)
            step = Step(
                time, next_time, fits, nudge, live.new_ones(*live.shape[:-1], len(scales.shells.sizes))
            )
            pilot, previous = self.advance(step, pilot, denoised, previous, noise), denoised.velocity
            del denoised
            pilot = pilot * scales.shells.spread(self._gain(pilot))
            denoised = self.denoise(step, witnesses)
            witnesses = self.advance(step, witnesses, denoised, witnessed, noise)
            witnessed, gain = denoised.velocity, self._gain(witnesses)
            del denoised
            witnesses = witnesses * scales.shells.spread(gain)
            self.steps.append(step._replace(gain=gain))

    def _gain(self, modes: Tensor) -> Tensor:
        """A shell with few values has its power by chance, and is corrected less."""
        trust = 1 / (1 + 8 / (self.reading.frame.scales.shells.sizes * modes.shape[1]))
        return self._power(modes).clamp(0.25, 4) ** (-trust / 2)

    def _power(self, modes: Tensor) -> Tensor:
        frame = self.reading.frame
        return frame.scales.shells.mean(modes.square().mean(1, keepdim=True), frame.live)

    def _lesson(self, angle: Tensor, random: torch.Generator) -> tuple[Sequence[Fit], Tensor, Tensor]:
        """The fits, the noised context's correlations, and how many independent values each band gave."""
        noisy, denoised = self.reading.learn(self.denoiser, angle, random)
        frame = self.reading.frame
        fields = min(noisy.shape[1], frame.examples.shape[1])
        links = self._links(noisy, self._coupled(denoised, noisy, angle))
        return denoised.fits, links, fields * frame.scales.bands.sum(frame.live)

    def _coupled(self, denoised: Denoised, noisy: Tensor, angle: Tensor) -> Denoised:
        """Add the features that only the nudge uses."""
        frame = self.reading.frame
        with full_precision(noisy):
            bands = zip(denoised.features, frame.scales.split(couplings(noisy, angle, frame)), strict=True)
        return denoised._replace(features=[torch.cat(pair, 3) for pair in bands])

    def _links(self, noisy: Tensor, denoised: Denoised) -> Tensor:
        """The mean product of each feature and the latent, as (episode, 1, channel, band, feature)."""
        bands = zip(denoised.features, self.reading.frame.scales.split(noisy), strict=True)
        with full_precision(noisy):
            means = [(features @ modes[..., None])[..., 0] / modes.shape[-1] for features, modes in bands]
        return torch.stack(means, 3).mean(1, keepdim=True)

    def _nudge(self, pilot: Tensor, denoised: Denoised, wanted: Tensor, values: Tensor) -> Tensor:
        """The least change along the features that would give the pilot the `wanted` correlations."""
        grams = [features @ features.mT / features.shape[-1] for features in denoised.features]
        gram = torch.stack(grams, 3).mean(1, keepdim=True)
        frame, sizes = self.reading.frame, gram.diagonal(0, -2, -1)
        own_values = (pilot.shape[1] * frame.scales.bands.sum(frame.live)).clamp_min(1)[..., None]
        ridge = _DOUBT / values.clamp_min(1)[..., None] + 0.01 * sizes
        ridge = ridge + _PILOT_DOUBT * sizes.shape[-1] / own_values * (sizes + 1)
        return torch.linalg.solve_ex(
            gram + torch.diag_embed(ridge), wanted - self._links(pilot, denoised)
        ).result

    def denoise(self, step: Step, noisy: Tensor) -> Denoised:
        """Denoise modes at the start of a step."""
        angle = self.reading.schedule(step.time)[0]
        return self._coupled(self.denoiser(self.reading.portrait, noisy, angle, step.fits), noisy, angle)

    def advance(
        self, step: Step, noisy: Tensor, denoised: Denoised, previous: Tensor | None, noise: Noise
    ) -> Tensor:
        """Take a step. `previous` is the velocity of the step before, and `noise` gives modes."""
        schedule, frame, velocity = self.reading.schedule, self.reading.frame, denoised.velocity
        angle, next_angle = schedule(step.time)[0], schedule(step.next_time)[0]
        if self._stochastic:
            clean = angle.cos() * noisy - angle.sin() * velocity
            old = angle.sin() * noisy + angle.cos() * velocity
            kept = (next_angle.tan() / angle.tan()).nan_to_num(1).clamp(0, 1)
            fresh = (1 - kept.square()).sqrt() * noise()
            noisy = next_angle.cos() * clean + next_angle.sin() * (kept * old + fresh)
        elif previous is None:
            noisy = noisy - (angle - next_angle + (math.pi / 2 - angle) / 2) * velocity
        else:
            noisy = noisy - (angle - next_angle) * (1.5 * velocity - 0.5 * previous)
        return (
            (noisy + predict(denoised.features, step.nudge))
            * frame.scales.shells.spread(step.gain)
            * frame.live
        )

    def __call__(self, noise: Noise) -> Tensor:
        def modes() -> Tensor:
            return noise().flatten(-2) * self.reading.frame.live

        noisy, previous = modes(), None
        for step in self.steps:
            denoised = self.denoise(step, noisy)
            noisy, previous = self.advance(step, noisy, denoised, previous, modes), denoised.velocity
            del denoised
        return self.reading.frame.scales.basis.to_cells(noisy)
