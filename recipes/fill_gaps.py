"""Fill the clouds of a satellite record from that record alone, with no training.

    python recipes/fill_gaps.py

It makes up a record of sea temperature with fronts, a coast and clouds in every field. Put your own file in
its place. Repeat the command after an interruption: finished parts are kept.
"""

import numpy as np
import xarray as xr
from _steps import example_flags, folder, run, smooth_noise


def cloudy_record(days: int, side: int) -> xr.DataArray:
    shape, (north, east) = (days, side, side), np.indices((side, side)) / side
    values = 290 - 3 * north + np.tanh(2 * smooth_noise(shape, 3, 0)) + 0.1 * smooth_noise(shape, 1, 1)
    is_seen = (smooth_noise(shape, 2, 2) > -0.25) & (north + east < 1.6)
    coords = {"time": xr.date_range("2021-03-01", periods=days), "lat": 40 + north[:, 0], "lon": 5 + east[0]}
    return xr.DataArray(np.where(is_seen, values, np.nan), coords, tuple(coords), "sst", {"units": "K"})


def main():
    options = example_flags(__doc__).parse_args()
    out = folder(options, "fill_gaps")
    out.mkdir(parents=True, exist_ok=True)
    cloudy_record(*((6, 10) if options.smoke else (36, 24))).to_netcdf(out / "sst.nc")
    if not (out / "report").exists():
        effort = ("-n", 2, "--steps", 1) if options.smoke else ("-n", 4)
        run(
            "reconstruct",
            "--observed",
            out / "sst.nc",
            "--out",
            out / "filled.nc",
            "--report",
            out / "report",
            *effort,
        )


if __name__ == "__main__":
    raise SystemExit(main())
