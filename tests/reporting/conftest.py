import numpy as np
import pytest
import xarray as xr
from scipy.ndimage import gaussian_filter

from fieldgen.datasets.store.writer import write_family
from fieldgen.reporting import score_run

VISCOSITIES = {
    "a": ("train", 1e-3),
    "b": ("test", 2e-3),
    "c": ("test", 1e-2),
    "d": ("ood_high", 2.1e-2),
}


def draw(count, amplitude, seed):
    noise = np.random.default_rng(seed).standard_normal((count, 12, 16))
    return amplitude * gaussian_filter(noise, (0, 0.5, 0.8), mode="wrap")


def stored(values, dims, coords=None, units="1/s"):
    is_reference = ("sample", np.arange(len(values)) >= len(values) // 2)
    return xr.DataArray(
        values, {"is_reference": is_reference, **(coords or {})}, dims, "field", {"units": units}
    )


@pytest.fixture(scope="session")
def flows(tmp_path_factory):
    """A periodic family whose amplitude is the viscosity, so a context r times off scores 2 ln r."""
    path = tmp_path_factory.mktemp("flows") / "flows.zarr"
    attrs = {"quantity": "vorticity"}
    with write_family(path, tasks=list(VISCOSITIES), specification={}, periodic=True, attrs=attrs) as writer:
        for seed, (name, (split, viscosity)) in enumerate(VISCOSITIES.items()):
            fields = stored(draw(64, viscosity, seed), ("sample", "y", "x"))
            writer.write(name, split, fields, {"viscosity": viscosity})
    return path


@pytest.fixture(scope="session")
def coast(tmp_path_factory):
    """A small regional family with two channels, a sea mask, and names that could be taken for markup."""
    path, name = tmp_path_factory.mktemp("coast") / "coast.zarr", "=1+1 <b>$_$"
    values = 280 + np.stack([draw(20, 1, seed=0), draw(20, 3, seed=1)], axis=1)
    values[..., :3, :4] = np.nan
    coords = {
        "channel": ["t2m", "@<i>$\\nope$"],
        "units": ("channel", ["K", "$^$"]),
        "y": ("y", 50 + np.arange(12) / 4, {"units": "degrees_north"}),
        "x": ("x", np.arange(16) / 4, {"units": "degrees_east"}),
    }
    with write_family(path, tasks=[name], specification={}, periodic=False) as writer:
        fields = stored(values, ("sample", "channel", "y", "x"), coords, "")
        writer.write(name, "test", fields.assign_attrs(attribution="Data by <A & B>"), {"viscosity": "high"})
    return path


class Known:
    """A generator made from a function of (context values, n, seed). It records its calls."""

    def __init__(self, function):
        self.function, self.calls = function, []

    def sample(self, context, n=256, seed=0, *, sampler=None, steps=None):
        self.calls.append((len(context), n, sampler, steps))
        coords = {dim: context[dim] for dim in context.dims[1:] if dim in context.coords}
        return xr.DataArray(self.function(context.values, n, seed), coords, context.dims, attrs=context.attrs)

    def describe(self):
        return {"model": "<known>", "parameters": 0}


def truthful(context, n, seed):
    """Draws from the flows' true distribution, with the amplitude read from the context."""
    return draw(n, context.std() / draw(500, 1, 99).std(), seed)


def copies(context, n, seed):
    return context[np.arange(n) % len(context)]


@pytest.fixture
def oracle():
    return Known(truthful)


@pytest.fixture
def copier():
    return Known(copies)


@pytest.fixture(scope="session")
def contest(flows):
    """An oracle, and its table beside three faulty rivals."""
    oracle = Known(truthful)
    rivals = {
        "copier": Known(copies),
        "stuck": Known(lambda context, n, seed: truthful(context, 4, seed)[np.arange(n) % 4]),
        "deaf": Known(lambda context, n, seed: draw(n, 0.1, seed)),
    }
    options = {"context_size": 16, "samples": 32, "steps": 5, "sampler": "heun", "resamples": 8}
    return oracle, score_run(oracle, flows, rivals=rivals, splits="test", **options)
