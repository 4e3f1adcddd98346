"""From a file of daily rain to many winters, their climate indices and a report, with no training.

    python recipes/seasons.py                   # first writes an example file
    python recipes/seasons.py rain.nc --variable pr --season JJA

The indices are xclim's, so install it first. Other flags go to `fieldgen sample`. The example's rain is
far smoother than real rain, and the report finds the samples too rough at the finest scales.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr
from _steps import folder, run
from scipy.ndimage import gaussian_filter
from scipy.signal import lfilter


def write_example(path: Path, years: int, side: int):
    """Rain that falls where a smooth, persistent Gaussian field is high."""
    time = pd.date_range("2001-01-01", f"{2000 + years}-12-31")
    noise = np.random.default_rng(0).standard_normal((len(time), side, side))
    weather = lfilter([1], [1, -0.6], gaussian_filter(noise, side / 5, axes=(1, 2)), axis=0)
    rain = 6 * np.maximum(weather / weather.std(0) - 0.2, 0) ** 1.5
    coords = {"time": time, "lat": 44 + np.arange(side) / 4, "lon": 2 + np.arange(side) / 4}
    attrs = {"units": "mm/day", "standard_name": "lwe_precipitation_rate"}
    xr.DataArray(rain.astype(np.float32), coords, name="pr", attrs=attrs).to_netcdf(path)


def indices(rain: xr.DataArray) -> xr.Dataset:
    """One value for each sequence and cell. A year that begins with the season holds all of it."""
    from xclim import atmos, set_options

    year = f"YS-{rain.indexes['time'][0].strftime('%b').upper()}"
    with set_options(check_missing="skip", cf_compliance="log", as_dataset=False):
        found = {
            "longest_dry_spell": atmos.dry_spell_max_length(rain, window=1, freq=year),
            "longest_wet_spell": atmos.wet_spell_max_length(rain, window=1, freq=year),
            "five_day_maximum": atmos.max_n_day_precipitation_amount(rain, window=5, freq=year),
            "total": atmos.precip_accumulation(rain, freq=year),
        }
    return xr.Dataset(found).isel(time=0).where(rain.notnull().all("time"))


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter, allow_abbrev=False
    )
    parser.add_argument("file", nargs="?", type=Path, help="daily rain, with its units")
    parser.add_argument("--season", default="DJF")
    parser.add_argument("--length", type=int, default=90, help="days in a season")
    parser.add_argument("-n", type=int, default=50, help="how many seasons to draw")
    parser.add_argument("--out", type=Path, help="the folder for seasons.nc, indices.nc and report")
    parser.add_argument("--smoke", action="store_true", help="draw little, to check that all runs")
    options, flags = parser.parse_known_args()
    (out := folder(options, "seasons")).mkdir(parents=True, exist_ok=True)
    if (context := options.file) is None:
        write_example(context := out / "rain.nc", *((8, 6) if options.smoke else (20, 16)))
    flags += ["--season", options.season, "--length", options.length]
    flags += ["-n", 4, "--steps", 2] if options.smoke else ["-n", options.n]
    run("sample", "--context", context, "--out", out / "seasons.nc", "--report", out / "report", *flags)
    with xr.open_dataarray(out / "seasons.nc", decode_coords="all") as rain:
        found = indices(rain.load())
    found.to_netcdf(out / "indices.nc")
    print(f"Wrote {out / 'indices.nc'}. Their area means, over the seasons:")
    means = found.mean([dim for dim in found.dims if dim != "sample"]).reset_coords(drop=True)
    print(means.to_dataframe().describe(percentiles=[0.1, 0.5, 0.9]).round(1))


if __name__ == "__main__":
    raise SystemExit(main())
