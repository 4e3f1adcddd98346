"""The endless sequence of samples that a model, a context and a seed define."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np
import torch
from scipy import special
from torch import Tensor

from fieldgen.core.devices import Batches, fields_at_once, mixed_precision, send
from fieldgen.core.errors import FieldgenError, unknown
from fieldgen.core.progress import progress_bar
from fieldgen.diffusion import SAMPLERS, Noise
from fieldgen.models import ScoreOperator
from fieldgen.models.readout.frame import FittedFrame

_SAMPLE_STREAM, _PILOT_STREAM = 0, 1
_Change = Callable[[range, np.ndarray], np.ndarray]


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
        self._pilot_size = int(np.clip(2**20 // self._shape[-2:].numel(), 64, 1024))
        if model.serves_any_layout:
            self.batch_size = max(1, self.batch_size // context.shape[2])
            count = min(2**17 // self._shape[-2:].numel(), 2**18 // self._shape.numel())
            self._pilot_size = int(np.clip(count, 2, 128))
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

    def pilot(self, fewest: int = 0) -> np.ndarray:
        """Samples for calibration. Their noise is a Latin hypercube in the directions of the area means.

        A month's rain falls mostly on a few days, so plain samples would tell its total far less well.
        """
        count, random = max(self._pilot_size, fewest), np.random.default_rng(_PILOT_STREAM)
        directions = self._directions_of_means()
        ranks = np.stack([random.permutation(count) for _ in directions], 1)
        levels, drawn = special.ndtri((ranks + 0.5) / count).astype(np.float32), []

        def stratified(places: range, values: np.ndarray) -> np.ndarray:
            change = levels[places] - values.reshape(len(values), -1) @ directions.T
            return values + (change @ directions).reshape(values.shape)

        with progress_bar("Calibrating the values", count, self._progress) as advance:
            for start in range(0, count, self.batch_size):
                drawn.append(
                    self._run([_PILOT_STREAM, 0], range(count)[start:][: self.batch_size], stratified)
                )
                advance(len(drawn[-1]))
        return np.concatenate(drawn)

    def _directions_of_means(self) -> np.ndarray:
        """Orthonormal directions of the first noise, (channel, value), that move the channels' area means."""
        frame, channels = self._reading.frame, self._shape[0]
        weights = torch.eye(channels, device=self._device)[None, ..., None, None].repeat(
            1, 1, 1, *self._shape[1:]
        )
        if isinstance(frame, FittedFrame):
            weights = frame.scales.basis.to_modes(
                torch.autograd.functional.vjp(frame.colour, weights, weights)[1]
            )
        return torch.linalg.qr(weights[0].flatten(1).T).Q.T.cpu().numpy()

    def _run(self, key: list[int], indices: Any, change_first: _Change | None = None) -> np.ndarray:
        def batch(part: slice) -> np.ndarray:
            generators, change = (
                [np.random.default_rng([index, *key]) for index in indices[part]],
                change_first,
            )

            def noise() -> Tensor:
                nonlocal change
                values = np.stack([one.standard_normal(self._shape, np.float32) for one in generators])
                values, change = change(indices[part], values) if change else values, None
                return send(torch.from_numpy(values)[None], self._device)

            return self._fields(noise)

        return np.concatenate(self._batches.map(batch, len(indices)))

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
