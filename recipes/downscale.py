"""Downscale a climate model that is too coarse, too cold in summer and in other units, with no training.

    python recipes/downscale.py

It makes up a daily record of temperature over hills, and two runs of a model of it, the later one 3 K warmer.
Put your own three files in their place. Repeat the command after an interruption: finished parts are kept.

The report finds the spread too narrow. Members differ in their fine detail, and all share the error of the
correction, which is fitted here to three years only.
"""

import numpy as np
import xarray as xr
from _steps import example_flags, folder, run, smooth_noise

FACTOR, WARMING = 4, 3.0


def temperatures(first_year: int, days: int, side: int, seed: int) -> xr.DataArray:
    """The same hills under other weather, which the heights feel most."""
    hills, weather = smooth_noise((1, side, side), 1.5, 0), smooth_noise((days, side, side), 3, seed)
    times = xr.date_range(f"{first_year}-01-01", periods=days, calendar="noleap", use_cftime=True)
    season = -8 * np.cos(2 * np.pi * np.arange(days) / 365)[:, None, None]
    values = 12 + season - 2 * hills + weather * (3 + np.tanh(hills))
    coords = {"time": times, "lat": 44 + np.arange(side) / 8, "lon": 4 + np.arange(side) / 8}
    return xr.DataArray(values, coords, tuple(coords), "tas", {"units": "degC"})


def modelled(fields: xr.DataArray) -> xr.DataArray:
    return (274 + 0.8 * fields.coarsen(lat=FACTOR, lon=FACTOR).mean()).assign_attrs(units="K")


def main():
    options = example_flags(__doc__).parse_args()
    out, (days, side) = folder(options, "downscale"), (20, 8) if options.smoke else (1095, 16)
    out.mkdir(parents=True, exist_ok=True)
    truth = (temperatures(2071, min(days, 59), side, 3) + WARMING).assign_attrs(units="degC")
    files = {
        "context": temperatures(2001, days, side, 1),
        "historical": modelled(temperatures(2001, days, side, 2)),
        "observed": (modelled(truth - WARMING) + WARMING).assign_attrs(units="K"),
        "truth": truth,
    }
    words = []
    for flag, fields in files.items():
        fields.to_netcdf(out / f"{flag}.nc")
        words += [f"--{flag}", out / f"{flag}.nc"]
    if not (out / "report").exists():
        effort = ("-n", 2, "--steps", 1, "--no-calibrate") if options.smoke else ("-n", 4)
        run("reconstruct", *words, "--out", out / "downscaled.nc", "--report", out / "report", *effort)


if __name__ == "__main__":
    raise SystemExit(main())
