"""Train a small Fourier neural operator to step Kolmogorov flow, and score its forecasts by lead time.

    python recipes/fno.py

It is trained twice from one seed: on the squared error alone, and with `melr` added as a spectral loss.
The operator follows Li et al. (arXiv 2010.08895).
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
import torch
import xarray as xr
from torch import nn

from fieldgen.datasets import build_navier_stokes, open_family
from fieldgen.evaluation import melr

SNAPSHOTS, INTERVAL = 17, 0.5


class FourierLayer(nn.Module):
    """Mixes the channels at each point, and apart in each of the longest waves."""

    def __init__(self, width, modes):
        super().__init__()
        self.local, self.rows = nn.Conv2d(width, width, 1), list(range(1 - modes, modes))
        self.weights = nn.Parameter(
            torch.randn(2 * modes - 1, modes, width, width, dtype=torch.cfloat) / width
        )

    def forward(self, fields):
        spectra, kept = torch.fft.rfft2(fields), (..., self.rows, slice(self.weights.shape[1]))
        mixed = torch.zeros_like(spectra)
        mixed[kept] = torch.einsum("biyx,yxio->boyx", spectra[kept], self.weights)
        return nn.functional.gelu(self.local(fields) + torch.fft.irfft2(mixed, fields.shape[-2:]))


class FNO(nn.Module):
    """The next field (sample, y, x). It is also given the shape of the forcing, cos 4y."""

    def __init__(self, width=16, modes=8, layers=3):
        super().__init__()
        hidden = [FourierLayer(width, modes) for _ in range(layers)]
        self.layers = nn.Sequential(nn.Conv2d(2, width, 1), *hidden, nn.Conv2d(width, 1, 1))

    def forward(self, fields):
        y = 2 * torch.pi * torch.arange(fields.shape[1])[:, None] / fields.shape[1]
        return self.layers(torch.stack([fields, torch.cos(4 * y).expand_as(fields)], 1))[:, 0]


def train(trajectories, spectral_weight, steps):
    """An operator fitted to pairs of neighbours in (trajectory, time, y, x)."""
    torch.manual_seed(0)
    model, before, after = FNO(), trajectories[:, :-1].flatten(0, 1), trajectories[:, 1:].flatten(0, 1)
    optimiser = torch.optim.Adam(model.parameters(), lr=1e-2)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, steps)
    for _ in range(steps):
        batch = torch.randint(len(before), (16,))
        predicted, truth = model(before[batch]), after[batch]
        loss = (predicted - truth).square().mean()
        if spectral_weight:
            loss = loss + spectral_weight * melr(predicted, truth, periodic=True, axes="sample,y,x")
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        schedule.step()
    return model


@torch.no_grad()
def forecast(model, fields):
    """The model applied again and again, as (sample, lead_time, y, x)."""
    steps = [fields := model(fields) for _ in range(1, SNAPSHOTS)]
    return labelled(torch.stack(steps, 1))


def labelled(fields):
    leads = {"lead_time": INTERVAL * np.arange(1, SNAPSHOTS)}
    return xr.DataArray(fields.numpy(), leads, ("sample", "lead_time", "y", "x"))


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--out", type=Path, default=Path("out/fno"), help="for the family and the scores")
    parser.add_argument("--trajectories", type=int, default=128, help="to train on; a quarter as many test")
    parser.add_argument("--steps", type=int, default=800)
    parser.add_argument("--spectral-weight", type=float, default=0.1)
    options = parser.parse_args(arguments)

    counts = {"pool": options.trajectories * SNAPSHOTS, "reference": options.trajectories // 4 * SNAPSHOTS}
    spec = {"resolution": 32, "interval": INTERVAL, "snapshots": SNAPSHOTS}
    spec["splits"] = {"train": {"viscosity": [0.01], **counts}}
    family = build_navier_stokes(options.out / "family.zarr", preset="kolmogorov", spec=spec, overwrite=True)
    (task,) = open_family(family).tasks
    pool, held_out = (
        torch.tensor(each.values).view(-1, SNAPSHOTS, 32, 32) for each in (task.pool, task.reference)
    )
    pool, held_out = pool / pool.std(), held_out / pool.std()

    models = {
        "persistence": nn.Identity(),
        "squared error": train(pool, 0, options.steps),
        "with melr": train(pool, options.spectral_weight, options.steps),
    }
    truth, scores = labelled(held_out[:, 1:]), {}
    for name, model in models.items():
        fields = forecast(model, held_out[:, 0])
        scores["rmse", name] = np.sqrt(((fields - truth) ** 2).mean(["sample", "y", "x"])).to_series()
        scores["melr", name] = melr(fields, truth, periodic=True, preserve_dims=["lead_time"]).to_series()
    table = pd.DataFrame(scores).sort_index(axis=1)
    table.to_csv(options.out / "scores.csv")
    print(table.round(3).to_string())
    return table


if __name__ == "__main__":
    main()
