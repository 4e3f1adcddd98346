"""Give a trained rival the whitened model's aids, or take them from that model, without training again.

In a mode where the context's Gaussian has mean m and amplitude a, a rival's noisy field is

    z = cos θ · m + d · u,        d² = cos² θ · a² + sin² θ

So u has unit variance at every angle, and ends as the whitened latent. Sampling u in place of z lets the
whitened model's own prior over spectra, guidance and drift act on the rival's network.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

import torch
from torch.fft import irfft2, rfft2

from fieldgen.models import Reading, create_model, register
from fieldgen.models.frames.regional import find_intermittent
from fieldgen.models.run_folder import RunFolder
from fieldgen.models.whitened.operator import WhitenedOperator, WhitenedSettings

NO_AIDS = {"guidance": 1.0, "drift": "off"}
_DENOISINGS_A_QUERY = 3


class AidedSettings(WhitenedSettings):
    rival: str
    rival_settings: dict


class Modes(NamedTuple):
    """An orthonormal basis, as the maps from fields to their modes and back."""

    of: Callable[[torch.Tensor], torch.Tensor]
    fields: Callable[[torch.Tensor], torch.Tensor]


@dataclass(frozen=True, kw_only=True)
class AidedReading(Reading):
    rival: Reading
    mean: torch.Tensor
    amplitude: torch.Tensor
    latent_modes: Modes
    rival_modes: Modes


def waves(colour, context):
    """On a periodic grid the Gaussian's modes are Fourier waves, for latents and fields alike."""
    impulse = torch.zeros_like(context[:, :1])
    impulse[..., 0, 0] = 1
    modes = Modes(rfft2, partial(irfft2, s=context.shape[-2:]))
    return {"amplitude": rfft2(colour(impulse)).abs(), "latent_modes": modes, "rival_modes": modes}


def singular_vectors(colour, context):
    """On a region they come from the whole matrix of the colouring, which suits small grids only."""
    if find_intermittent(context)[0].any():
        raise ValueError("The aids need a linear frame, and rain has none. Leave out the rows with +aids.")
    shape = context.shape[2:]

    def modes(vectors):
        return Modes(
            lambda fields: (fields.flatten(2) @ vectors).unflatten(2, shape),
            lambda values: (values.flatten(2) @ vectors.mT).unflatten(2, shape),
        )

    impulses = torch.eye(shape.numel(), device=context.device).view(1, -1, *shape)
    latent, amplitude, field = torch.linalg.svd(colour(impulses).flatten(2))
    return {
        "amplitude": amplitude.view(-1, 1, *shape),
        "latent_modes": modes(latent),
        "rival_modes": modes(field.mT),
    }


class Aided(WhitenedOperator):
    """The whitened model, with a rival in place of its network."""

    settings_type = AidedSettings

    def __init__(self, layout, settings):
        super().__init__(layout, settings)
        del self.reader, self.backbone, self.time, self.summary, self.embedding, self.gains
        self.rival = create_model(settings.rival, layout, settings.rival_settings)

    def read(self, context):
        frame, rival = self._frame(context), self.rival.read(context)
        mean = rival.frame.encode(frame.decode(torch.zeros_like(context[:, :1])))
        diagonalise = waves if self.layout.periodic else singular_vectors
        modes = diagonalise(lambda latents: (frame.colour(latents) / rival.frame.scale).float(), context)
        return AidedReading(frame, rival=rival, mean=mean, **modes)

    def velocity(self, noisy, angle, reading):
        cos, sin = angle.cos()[..., None, None, None], angle.sin()[..., None, None, None]
        spread, modes = torch.hypot(cos * reading.amplitude, sin), reading.latent_modes.of(noisy)
        fields = cos * reading.mean + reading.rival_modes.fields(spread * modes)
        velocity = self.rival.velocity(fields, angle, reading.rival) + sin * reading.mean
        growth = sin * cos * (1 - reading.amplitude**2) / spread
        return reading.latent_modes.fields((reading.rival_modes.of(velocity) - growth * modes) / spread)


register("aided", Aided)


def with_aids(run: Path, family, out: Path, **settings) -> Path:
    """A run whose drift is measured on as many samples as the whitened model's would be after its steps."""
    folder = RunFolder(out)
    if not folder.finished:
        rival, description = RunFolder(run).load()
        settings |= {"rival": description["model"], "rival_settings": description["settings"]}
        model = create_model("aided", rival.layout, settings).eval()
        model.rival = rival
        pools = [torch.from_numpy(task.load(task.pool).values) for task in family.split("train")]
        pools = [fields.reshape(len(fields), -1, *fields.shape[-2:]) for fields in pools]
        training = description["training"]
        queries = description["result"]["steps"] * training["episodes"] * training["queries"]
        model.adapt(pools)
        model.calibrate(pools, model.calibration_share * _DENOISINGS_A_QUERY * queries)
        _write(folder, model, {**description, "model": "aided", "settings": settings})
    return out


def without_aids(run: Path, out: Path) -> Path:
    """A whitened run with no guidance and no correction of the drift."""
    model, description = RunFolder(run).load()
    _write(RunFolder(out), model, {**description, "settings": description["settings"] | NO_AIDS})
    return out


def _write(folder: RunFolder, model, description: dict) -> None:
    folder.start(description)
    folder.finish(model, description)
