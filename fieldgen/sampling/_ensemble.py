"""The endless sequence of samples that a model, a context and a seed define."""

from collections.abc import Sequence
from contextlib import ExitStack
from functools import cached_property
from itertools import product
from numbers import Integral

import numpy as np
import torch
from torch import Tensor

from fieldgen.core.devices import Batches, fields_at_once, mixed_precision, send
from fieldgen.core.errors import FieldgenError, unknown
from fieldgen.core.progress import progress_bar
from fieldgen.diffusion import SAMPLERS, Noise
from fieldgen.models import ScoreOperator
from fieldgen.models.readout.frame import FittedFrame

_SAMPLE_STREAM, _PILOT_STREAM = 0, 1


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
        self._fitted_to = context, (model.layout.periodic, model.layout.periodic)
        self.batch_size = fields_at_once(context)
        self._pilot_pairs = int(np.clip(2**19 // self._shape[-2:].numel(), 32, 512))
        if model.serves_any_layout:
            self.batch_size = max(1, self.batch_size // context.shape[2])
            pairs = min(2**16 // self._shape[-2:].numel(), 2**17 // self._shape.numel())
            self._pilot_pairs = int(np.clip(pairs, 1, 64))
        self._batches, self._progress = Batches(self.batch_size, self._device), progress
        with progress_bar("Fitting the model", None, progress) as advance, ExitStack() as hooks:
            # A model may run a pilot of its own here, whose length only it knows.
            for part in model.children():
                hooks.enter_context(part.register_forward_hook(lambda *_: advance()))
            with mixed_precision(self._device):
                self._reading = model.read(context)
                self._integrate = model.sampler(self._reading, self.sampler, steps)

    def draw(self, seed: int, indices: Sequence[int]) -> np.ndarray:
        """The samples at `indices`, as (field, channel, y, x)."""
        return self._run([_SAMPLE_STREAM, seed], indices)

    @cached_property
    def gaussian(self) -> FittedFrame:
        """The Gaussian that best fits the context, which is the shipped model's own frame."""
        frame = self._reading.frame
        return frame if isinstance(frame, FittedFrame) else FittedFrame(*self._fitted_to)

    @torch.no_grad()
    def from_noise(self, noise: np.ndarray) -> np.ndarray:
        """The samples that this noise on the grid gives. Both are (field, channel, y, x)."""
        if self.sampler != "multistep":
            raise FieldgenError(
                f"A sequence carries its past in the sampler's first noise, which {self.sampler} forgets. "
                "Pass --sampler multistep."
            )
        values = send(torch.from_numpy(noise)[None], self._device)
        if self.gaussian is self._reading.frame:  # Its sampler takes its noise as modes.
            values = self.gaussian.scales.basis.to_modes(values).view(values.shape)
        return np.concatenate(self._batches.map(lambda part: self._fields(values[:, part].clone), len(noise)))

    def pilot(self) -> np.ndarray:
        """Samples for calibration, in pairs with opposite noise, which steadies their statistics."""
        pairs = range(self._pilot_pairs)
        drawn = []
        with progress_bar("Calibrating the values", 2 * len(pairs), self._progress) as advance:
            for start, sign in product(pairs[:: self.batch_size], (1, -1)):
                drawn.append(self._run([_PILOT_STREAM, 0], pairs[start : start + self.batch_size], sign))
                advance(len(drawn[-1]))
        return np.concatenate(drawn)

    def _run(self, key: list[int], indices: Sequence[int], sign: int = 1) -> np.ndarray:
        return np.concatenate(
            self._batches.map(lambda part: self._batch(key, indices[part], sign), len(indices))
        )

    def _batch(self, key: list[int], indices: Sequence[int], sign: int) -> np.ndarray:
        generators = [np.random.default_rng([index, *key]) for index in indices]

        def noise() -> Tensor:
            values = np.stack([one.standard_normal(self._shape, np.float32) for one in generators])
            return send(torch.from_numpy(sign * values)[None], self._device)

        return self._fields(noise)

    @torch.no_grad()
    def _fields(self, noise: Noise) -> np.ndarray:
        with mixed_precision(self._device):
            latents = self._integrate(noise)
        if not latents.isfinite().all():
            raise FieldgenError(
                "The samples grew without bound. Take more steps, or use a model trained on fields like the "
                "context."
            )
        return self._reading.frame.decode(latents)[0].cpu().numpy()
