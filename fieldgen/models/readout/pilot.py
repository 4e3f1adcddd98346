"""The way from noise to fields for one context, worked out once on a pilot and then followed by every sample.

At each step the regressions are fitted to the noised context. A denoiser that knows too little draws too
little structure, so its velocity is pushed further from the first regression's, which knows still less
(autoguidance; Karras et al. 2024). Its errors add up over the steps, so a pilot of a few samples goes first
and is compared with that noised context. The velocity is then nudged along the denoiser's features φ, so that
their correlations with the latent z move towards the context's:

    z gains κ φᵀ (⟨φ φᵀ⟩ + ridge)⁻¹ (⟨φ z⟩ of the context − ⟨φ z⟩ of the pilot)        in each band of scales

Both sides are means over a few fields, so part of that gap is chance, which every sample would inherit. Only
what stands out from the scatter between the fields is acted on. Each of the pilot's fields is nudged by the
gap of the others. By its own it would end weaker than a sample, and the last gain would be too high.

At the end, samples are brought as close in size as the context's fields are, and each shell of wavenumber is
given the context's power. All of this is recorded, so a sample depends only on its own noise.
"""

import math
from collections.abc import Sequence
from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from fieldgen.diffusion import Noise, Path, integrate
from fieldgen.models.readout._couplings import couplings
from fieldgen.models.readout._regression import predict
from fieldgen.models.readout.basis import full_precision
from fieldgen.models.readout.denoiser import Denoised
from fieldgen.models.readout.reading import ContextReading, Fits, fields_that_fit

STEPS = 8
GUIDANCE = 0.25
"""On the validation kinds, more helps turbulence and stripes a little, and harms other patterns."""
_STEPS_LEFT_OUT, _FIRST_WEIGHT = 1.35, 1.8
"""Near pure noise the velocity is almost zero. So the path starts this many steps late, with a longer one."""
FEEDBACK, _MOST_FEEDBACK = 3.6, 0.3
"""κ is the first over the number of steps, and at most the second, beyond which a step overshoots."""
_PILOT_VALUES, _FEWEST_IN_PILOT, _MOST_IN_PILOT = 2**18, 8, 32
_CONTEXT_RIDGE = 50.0
"""A gap that is measured on this many of the context's values is half believed."""
_PILOT_RIDGE = 2.0
"""The same for the pilot's values, for each feature. A nudge that fits their chance errors is unstable."""
_DOUBT = 1.5
"""A gap whose square is this many times its variance is half believed."""
_LEAST_TURN = 0.3
"""Over the number of steps, the change of angle below which a mode is taken to be at rest, and not nudged."""
_SIZE_PRIOR = 1.0
"""The samples' own scatter in size counts for this many degrees of freedom beside the context's."""


class _Step(NamedTuple):
    fits: Fits
    nudge: Tensor
    """Weights of the last regression's features and of the couplings."""
    reach: Tensor
    """For each mode, about one over its change of angle. It turns a move into a velocity."""


class SamplingPlan:
    """Call it with a source of noise, to get latents (episode, field, channel, y, x).

    Or drive `denoiser`, whose latents are modes, along `path` with a wrapper of your own.
    """

    @torch.no_grad()
    def __init__(
        self, reading: ContextReading, steps: int = STEPS, churn: float = 0.0, free: bool = True
    ) -> None:
        """Only a `free` sample may start late. Observations pull from the very start."""
        self.reading, self._random = reading, torch.Generator().manual_seed(0)
        frame = reading.frame
        examples, live = frame.examples, frame.live
        times = np.arange(steps, -1, -1) * math.pi / 2 / (steps + free * _STEPS_LEFT_OUT)
        self.path = Path(times.tolist(), partial(_angle, reading), churn, _FIRST_WEIGHT if free else 1)
        # Fresh noise doubles the velocity's pull, and then guidance draws objects into clumps. Where patterns
        # are tied to places the network sees only what they leave, and guidance harms free samples.
        self._guidance = GUIDANCE * (1 - churn) * ~(frame.has_patterns & free)
        self._steps: dict[float, _Step] = {}
        wanted = min(max(_PILOT_VALUES // examples.shape[2:].numel(), _FEWEST_IN_PILOT), _MOST_IN_PILOT)
        shape = (len(examples), fields_that_fit(examples, wanted), *examples.shape[2:])

        def noise() -> Tensor:
            values = torch.randn(shape, generator=self._random).to(live.device) * live
            return values * frame.scales.shells.spread(self._power(values).clamp_min(1e-12).rsqrt())

        start = noise()
        pilot = integrate(self._record, chain([start], (noise() for _ in times)).__next__, self.path)
        true, own = self._size(examples), self._size(pilot)
        freedom, ratio = examples.shape[1] - 1, _scatter(true) / _scatter(own).clamp_min(1e-12)
        ratio = (freedom * ratio + _SIZE_PRIOR) / (freedom + _SIZE_PRIOR) if shape[1] > 2 else ratio * 0 + 1
        self._usual_size, self._excess = own.mean(1, keepdim=True), 1 - ratio.sqrt().clamp_max(1)
        # A few patterns can hold most of a shell's power. A pilot has theirs by chance, from its first noise.
        chance = self._gain_for(start) ** ((1 - churn) * frame.has_patterns)
        self._gain = self._gain_for(self._resized(pilot)) / chance

    def __call__(self, noise: Noise) -> Tensor:
        frame = self.reading.frame
        modes = integrate(self.denoiser, lambda: noise().flatten(-2) * frame.live, self.path)
        return frame.scales.basis.to_cells(self._resized(modes) * self._gain)

    def _gain_for(self, modes: Tensor) -> Tensor:
        frame = self.reading.frame
        with full_precision(modes):
            return frame.gain_for(frame.colour(frame.scales.basis.to_cells(modes)))

    def _size(self, modes: Tensor) -> Tensor:
        """The logarithm of each field's mean square."""
        return ((modes * self.reading.frame.amplitude).square().mean((2, 3), keepdim=True) + 1e-30).log()

    def _resized(self, modes: Tensor) -> Tensor:
        """The fields, scaled so that they differ in size no more than the context's do."""
        return modes * torch.exp(-self._excess * (self._size(modes) - self._usual_size) / 2)

    def denoiser(self, noisy: Tensor, time: float) -> Tensor:
        """The corrected velocity, at one of the path's times."""
        step, angle = self._steps[time], self.path.angle(time)
        denoised = self.reading.denoise(noisy, angle, *step.fits)
        return self._corrected(denoised, step, self._features(denoised, noisy, angle))

    def _record(self, pilot: Tensor, time: float) -> Tensor:
        """The pilot's denoiser, which works each step out as it comes to it."""
        frame, times, angle = self.reading.frame, self.path.times, self.path.angle(time)
        fits, noisy, denoised = self.reading.fit(angle, self._random)
        wanted = self._correlations(self._features(denoised, noisy, angle), noisy)
        fields = min(noisy.shape[1], frame.examples.shape[1])
        denoised = self.reading.denoise(pilot, angle, *fits)
        features = self._features(denoised, pilot, angle)
        with full_precision(pilot):
            gram = torch.stack([band @ band.mT / band.shape[-1] for band in features], 3).mean(
                1, keepdim=True
            )
            powers, modes = (
                gram.diagonal(0, -2, -1),
                frame.scales.bands.sum(frame.live).clamp_min(1)[..., None],
            )
            ridge = _CONTEXT_RIDGE / (fields * modes) + 0.01 * powers
            ridge = ridge + _PILOT_RIDGE * powers.shape[-1] / (pilot.shape[1] * modes) * (powers + 1)
            nudges = _nudges(
                gram + torch.diag_embed(ridge), wanted, fields, self._correlations(features, pilot)
            )
        turn, steps = angle - self.path.angle(times[times.index(time) + 1]), len(times) - 1
        reach = turn / (turn.square() + (_LEAST_TURN / steps) ** 2)
        nudges = min(FEEDBACK / steps, _MOST_FEEDBACK) * nudges
        self._steps[time] = _Step(fits, nudges[:, :1], reach)
        return self._corrected(denoised, _Step(fits, nudges[:, 1:], reach), features)

    def _corrected(self, denoised: Denoised, step: _Step, features: Sequence[Tensor]) -> Tensor:
        with full_precision(step.reach):
            guided = denoised.velocity + self._guidance * (denoised.velocity - denoised.rough)
            return guided - step.reach * predict(features, step.nudge)

    @torch.no_grad()
    def _features(self, denoised: Denoised, noisy: Tensor, angle: Tensor) -> list[Tensor]:
        """The last regression's, and those that only the nudge uses, each held to a bounded size.

        Some grow as the square of a field. Unbounded, a nudge along them would feed on itself, and the
        strongest sample would run away. Their slopes are steep and say nothing of the fields' covariance, so
        they are kept from reconstruction's gradient.
        """
        frame = self.reading.frame
        with full_precision(noisy):
            own = couplings(noisy, angle, frame)
        bands = [torch.cat(pair, 3) for pair in zip(denoised.features, frame.scales.split(own), strict=True)]
        return [band * (0.5 + 0.5 * band.square().mean(-1, keepdim=True)).rsqrt() for band in bands]

    def _correlations(self, features: Sequence[Tensor], noisy: Tensor) -> Tensor:
        """⟨φ z⟩, as (episode, field, channel, band, feature)."""
        bands = zip(features, self.reading.frame.scales.split(noisy), strict=True)
        with full_precision(noisy):
            means = [(band @ modes[..., None])[..., 0] / modes.shape[-1] for band, modes in bands]
        return torch.stack(means, 3)

    def _power(self, modes: Tensor) -> Tensor:
        frame = self.reading.frame
        return frame.scales.shells.mean(modes.square().mean(1, keepdim=True), frame.live)


def _nudges(gram: Tensor, wanted: Tensor, fields: int, found: Tensor) -> Tensor:
    """Solve for the gap between two sets of correlations. The `wanted` come from this many distinct `fields`.

    The first answer is for all that were `found`, and each one after it leaves one of them out. A gap is
    shrunk along the uncorrelated features that are nearest to the given ones.
    """
    values, vectors = torch.linalg.eigh(gram.double())
    root = (vectors * values[..., None, :].rsqrt() @ vectors.mT).float()
    wanted, found = ((root @ each[..., None])[..., 0] for each in (wanted, found))
    mean = found.mean(1, keepdim=True)
    others = mean + (mean - found) / max(found.shape[1] - 1, 1)
    gap = wanted.mean(1, keepdim=True) - torch.cat([mean, others], 1)
    chance = _scatter(wanted) / fields + _scatter(found) / found.shape[1]
    believed = gap**3 / (gap.square() + _DOUBT * chance).clamp_min(1e-20)
    return (root @ believed[..., None])[..., 0]


def _scatter(values: Tensor) -> Tensor:
    return (values - values.mean(1, keepdim=True)).square().sum(1, keepdim=True) / max(values.shape[1] - 1, 1)


def _angle(reading: ContextReading, time: float) -> Tensor:
    live = reading.frame.live
    return reading.schedule(live.new_full((len(live),), time))[0]
