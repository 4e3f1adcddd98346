"""The endless sequence of samples that a model, a context and a seed define."""

from collections.abc import Sequence
from contextlib import ExitStack
from itertools import product
from numbers import Integral

import numpy as np
import torch
from torch import Tensor

from fieldgen.core.devices import fields_at_once, mixed_precision, send
from fieldgen.core.errors import FieldgenError, unknown
from fieldgen.core.progress import progress_bar
from fieldgen.diffusion import SAMPLERS
from fieldgen.models import ScoreOperator
from fieldgen.models.readout.course import QUIET_START, Course

_SAMPLE_STREAM, _PILOT_STREAM, _TRIAL_STREAM = 0, 1, 2
_RUNAWAY, _LEAST_RUNAWAY = 1.25, 1.5
"""A latent has run away above `_RUNAWAY` times the context's greatest size, and above `_LEAST_RUNAWAY`."""
_ATTEMPTS = 12
_TRIAL_FIELDS, _MOST_TRIAL_VALUES = 8, 2**17
_INFLATED, _FADED = 1.2, 0.7
"""Sound latents have a median size under `_INFLATED`, and over `_FADED` times the context's median."""


class Ensemble:
    """Each sample has its own random generator, so it does not depend on the batch it is drawn in."""

    @torch.no_grad()
    def __init__(
        self,
        model: ScoreOperator,
        context: Tensor,
        sampler: str | None,
        steps: int | None,
        progress: bool = False,
    ) -> None:
        self.sampler = sampler or model.recipe.sampler
        if self.sampler not in SAMPLERS:
            raise unknown("sampler", sampler, SAMPLERS)
        if steps is not None and (not isinstance(steps, Integral) or steps < 1):
            raise FieldgenError(f"steps is {steps!r}. Give a whole number, 1 or more.")
        self._device, self._shape = context.device, context.shape[2:]
        self.batch_size = fields_at_once(context)
        self._pilot_pairs = int(np.clip(2**19 // self._shape[-2:].numel(), 32, 512))
        if model.serves_any_layout:
            self.batch_size = max(1, self.batch_size // context.shape[2])
            pairs = min(2**16 // self._shape[-2:].numel(), 2**17 // self._shape.numel())
            self._pilot_pairs = int(np.clip(pairs, 1, 64))
        self._progress = progress
        self._greatest_size: Tensor | float = torch.inf
        with progress_bar("Fitting the model", None, progress) as advance, ExitStack() as hooks:
            # A model may run a pilot of its own here, whose length only it knows.
            for part in model.children():
                hooks.enter_context(part.register_forward_hook(lambda *_: advance()))
            with mixed_precision(self._device):
                self._reading = model.read(context)
                self._integrate = model.sampler(self._reading, self.sampler, steps)
            if isinstance(self._integrate, Course):
                self._steady(self._integrate)

    def _steady(self, course: Course) -> None:
        """Set the greatest size of a sample. If trial samples grow or fade, drop the pilot's feedback."""
        sizes = _sizes(course.reading.frame.examples)
        faded = _FADED * sizes.median(0).values
        self._greatest_size = (_RUNAWAY * sizes.amax(0)).clamp_min(_LEAST_RUNAWAY)
        if _TRIAL_FIELDS * self._shape.numel() > _MOST_TRIAL_VALUES:
            return
        trial = [np.random.default_rng([index, _TRIAL_STREAM, 0]) for index in range(_TRIAL_FIELDS)]
        sizes = _sizes(self._latents(trial, 1)).nan_to_num(torch.inf)
        runaways = (sizes >= self._greatest_size).any(1).float().mean()
        median = sizes.median(0).values
        if (runaways >= 0.5) | ((median > _INFLATED) | (median < faded)).any():
            stochastic = self.sampler != "multistep"
            skipped = 0 if stochastic else QUIET_START
            with mixed_precision(self._device):
                self._integrate = Course(
                    course.denoiser,
                    course.reading,
                    len(course.steps),
                    stochastic,
                    feedback=0,
                    skipped=skipped,
                )

    def draw(self, seed: int, indices: Sequence[int]) -> np.ndarray:
        """The samples at `indices`, as (field, channel, y, x)."""
        return self._run([_SAMPLE_STREAM, seed], indices)

    def pilot(self) -> np.ndarray:
        """Samples for calibration, in pairs with opposite noise, which steadies their statistics."""
        pairs = range(self._pilot_pairs)
        drawn = []
        with progress_bar("Calibrating the values", 2 * len(pairs), self._progress) as advance:
            for start, sign in product(pairs[:: self.batch_size], (1, -1)):
                drawn.append(self._run([_PILOT_STREAM, 0], pairs[start : start + self.batch_size], sign))
                advance(len(drawn[-1]))
        return np.concatenate(drawn)

    def _latents(self, generators: Sequence[np.random.Generator], sign: int) -> Tensor:
        def noise() -> Tensor:
            values = np.stack(
                [generator.standard_normal(self._shape, np.float32) for generator in generators]
            )
            return send(torch.from_numpy(sign * values)[None], self._device)

        with mixed_precision(self._device):
            return self._integrate(noise)

    @torch.no_grad()
    def _run(self, key: list[int], indices: Sequence[int], sign: int = 1) -> np.ndarray:
        """On fields as patchy as rain, strong structure can feed on itself. Such a sample is drawn again."""
        generators = [np.random.default_rng([index, *key]) for index in indices]
        latents = self._latents(generators, sign)
        for attempt in range(1, _ATTEMPTS + 1):
            held = (_sizes(latents) < self._greatest_size).all(1).tolist()
            if not (again := [place for place, is_held in enumerate(held) if not is_held]):
                return self._reading.frame.decode(latents)[0].cpu().numpy()
            if attempt < _ATTEMPTS:
                latents[:, again] = self._latents([generators[place] for place in again], sign)
        raise FieldgenError(
            "The samples grew without bound. Take more steps, or use a model trained on fields like the "
            "context."
        )


def _sizes(latents: Tensor) -> Tensor:
    """The root mean square of one episode's latents, as (field, channel)."""
    return latents[0].flatten(2).square().mean(2).sqrt()
