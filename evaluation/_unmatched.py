"""Two judges that the sampler's matching of moments cannot satisfy."""

import math

import numpy as np
import torch
from torch import nn

from fieldgen.models import Layout
from fieldgen.models.readout.reading import importance

LEVELS, HELD_OUT = 4, 6
CROP, BATCH, STEPS, TRIED = 16, 64, 300, 2048


@torch.no_grad()
def denoising_loss(model, case):
    """The weighted error of the velocity on true fields that are not in the context, over the Gaussian's."""
    layout = Layout(channels=1, shape=case.context.shape[1:], periodic=True)
    reading = model.serving(layout, (True, True)).read(torch.tensor(case.context)[None, :, None])
    frame, random = reading.frame, torch.Generator().manual_seed(case.seed)
    clean = frame.scales.basis.to_modes(frame.encode(torch.tensor(case.reference[:HELD_OUT])[None, :, None]))
    error = whole = 0
    for time in (torch.arange(LEVELS)[:, None] + 0.5) / LEVELS * math.pi / 2:
        angle, rate = reading.schedule(time)
        noisy, velocity = reading.noised(clean, torch.randn(clean.shape, generator=random), angle)
        found = reading.denoise(noisy, angle, *reading.fit(angle, random)[0]).velocity
        error += ((found - velocity).square() * importance(frame, rate)).sum()
        whole += (velocity.square() * importance(frame, rate)).sum()
    return float(error / whole)


def told_apart(samples, cases):
    """How often a small classifier knows a crop of a sample from a true one, in percent. 50 is chance.

    `samples` has the fields of each case. It learns on the first three cases, and is tried on the others.
    It sees each field as it is, and with its weak scales raised half way to the strong ones.
    """
    torch.manual_seed(0)
    made, true = [], []
    for number, (fields, case) in enumerate(zip(samples, cases, strict=True)):
        own = case.reference[number * len(fields) :][: len(fields)]
        for sets, one in ((made, fields), (true, own)):
            sets.append(_views(one, case.reference))
    network = nn.Sequential(
        *(part for wide in (2, 24, 24) for part in (nn.Conv2d(wide, 24, 3, 1 + (wide > 2)), nn.SiLU())),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Linear(24, 1),
    )
    optimiser = torch.optim.Adam(network.parameters(), 1e-2)

    def logits(part, count):
        """Positive where the classifier is right."""
        crops = torch.cat([_crops(np.concatenate(sets[part]), count) for sets in (true, made)])
        return network(crops)[:, 0] * torch.tensor([1, -1]).repeat_interleave(count)

    for step in range(STEPS):
        optimiser.param_groups[0]["lr"] = 1e-2 * (1 - step / STEPS)
        nn.functional.softplus(-logits(slice(3), BATCH // 2)).mean().backward()
        optimiser.step()
        optimiser.zero_grad()
    with torch.no_grad():
        return 100 * float((logits(slice(3, None), TRIED) > 0).float().mean())


def _views(fields, reference):
    """As (field, y, x, view)."""
    shape, true = fields.shape[1:], np.fft.rfft2(reference - reference.mean())
    power = np.mean(np.abs(true) ** 2, 0)
    modes, gains = np.fft.rfft2(fields - reference.mean()), (1, (power + 1e-8 * power.max()) ** -0.25)
    return np.stack(
        [np.fft.irfft2(modes * one, shape) / np.fft.irfft2(true * one, shape).std() for one in gains], -1
    )


def _crops(fields, count):
    windows = torch.tensor(fields, dtype=torch.float32).unfold(1, CROP, 1).unfold(2, CROP, 1)
    return windows[tuple(torch.randint(room, (count,)) for room in windows.shape[:3])]
