"""Time spectra, JSD and W2 against xrft, scipy.stats.gaussian_kde and POT. Needs the `bench` extra."""

import time
import warnings
from importlib.metadata import version

import numpy as np
import ot
import pandas as pd
import xarray as xr
import xrft
from _results import publish, study_parser
from scipy.ndimage import gaussian_filter
from scipy.spatial.distance import jensenshannon
from scipy.stats import gaussian_kde

from fieldgen.evaluation import energy_spectrum, jsd, w2

KDE_POINTS = 256


def timed(function, repeats=3):
    """The least CPU time of some calls, and the result."""
    seconds = []
    for _ in range(repeats):
        start = time.process_time()
        result = function()
        seconds.append(time.process_time() - start)
    return min(seconds), result


def xrft_spectrum(fields):
    axis = np.arange(fields.shape[-1], dtype=float)
    array = xr.DataArray(fields, {"y": axis, "x": axis}, ("sample", "y", "x"))
    with warnings.catch_warnings(action="ignore"):
        return xrft.isotropic_power_spectrum(array, dim=["y", "x"], nfactor=2).mean("sample").values


def scipy_jsd(*sets):
    pooled = np.concatenate(sets, axis=None, dtype=float)
    bandwidth = pooled.std(ddof=1) * pooled.size**-0.2
    grid = np.linspace(pooled.min() - 6 * bandwidth, pooled.max() + 6 * bandwidth, KDE_POINTS)
    samples = [each.astype(float).ravel() for each in sets]
    return jensenshannon(*(gaussian_kde(s, bandwidth / s.std(ddof=1))(grid) for s in samples)) ** 2


def pot_w2(*sets):
    return np.sqrt(ot.emd2([], [], ot.dist(*(s.reshape(len(s), -1) for s in sets)), numItermax=10**8))


def race(name, peer, target, ours, theirs, *sets, peer_repeats=3):
    seconds, value = timed(lambda: ours(*sets))
    peer_seconds, peer_value = timed(lambda: theirs(*sets), peer_repeats)
    return {
        "score": name,
        "peer": f"{peer} {version(peer)}",
        "fieldgen [s]": seconds,
        "peer [s]": peer_seconds,
        "times as fast": peer_seconds / seconds,
        "target": target,
        "difference": float(abs(value - peer_value)) if np.ndim(value) == 0 else np.nan,
    }


if __name__ == "__main__":
    parser = study_parser(__doc__)
    parser.add_argument("--smoke", action="store_true")
    smoke = parser.parse_args().smoke
    count = 20 if smoke else 1000
    noise = np.random.default_rng(0).standard_normal((2, count, 128, 128), np.float32)
    first, second = 7 * gaussian_filter(noise, (0, 0, 2, 2), mode="wrap")
    second = 1.2 * second + 0.1 * second**2
    rows = [
        race("Spectrum", "xrft", "3", energy_spectrum, xrft_spectrum, first),
        race("JSD", "scipy", "100, within 1e-4", jsd, scipy_jsd, first, second, peer_repeats=1),
        race("W2, float32", "POT", "1 / 1.2", w2, pot_w2, first, second),
        race("W2, float64", "POT", "1 / 1.2", w2, pot_w2, first.astype(float), second.astype(float)),
    ]
    publish(
        "Speed of the metrics",
        f"{count:,} float32 fields of 128 × 128 in each set. CPU seconds, the least of three runs; "
        f"`gaussian_kde` runs once. It is given {KDE_POINTS} points on the span of fieldgen's grid of at "
        "least 4,096, which favours it: its time grows with the points. POT's time is `ot.dist` and "
        "`ot.emd2`. xrft bins and normalises differently, so its values are not compared.",
        pd.DataFrame(rows),
        save=not smoke,
    )
