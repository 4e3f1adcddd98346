"""Downscale turbulence, fill gaps in it, and reconstruct it from stations, with no training.

    python recipes/reconstruct.py

It simulates some fields, writes three kinds of observation of them as files, and makes a report for each.
Repeat the command after an interruption: finished parts are kept.
"""

from pathlib import Path

import numpy as np
import xarray as xr
from _steps import example_flags, folder, run
from scipy.ndimage import gaussian_filter

from fieldgen.datasets import build_navier_stokes, open_family

CONTEXT, FACTOR, CLOUDED_SHARE, STATION_SHARE = 32, 4, 0.4, 0.1


def write_examples(out: Path, side: int, cases: int):
    """The context, the truth, and what three instruments would see of the truth."""
    family, split = out / "family.zarr", {"viscosities": [4.5e-3], "pool": CONTEXT, "reference": cases}
    if not family.exists():
        build_navier_stokes(family, spec={"resolution": side, "splits": {"validation": split}})
    task = open_family(family).split("validation")[0]
    context, truth = task.load(task.pool), task.load(task.reference).reset_coords(drop=True)
    context.to_netcdf(out / "context.nc")
    truth.to_netcdf(out / "truth.nc")
    truth.coarsen(y=FACTOR, x=FACTOR).mean().to_netcdf(out / "coarse.nc")

    random = np.random.default_rng(0)
    clouds = gaussian_filter(random.standard_normal(truth.shape), side / 20, mode="wrap", axes=(1, 2))
    truth.where(clouds > np.quantile(clouds, CLOUDED_SHARE)).to_netcdf(out / "clouded.nc")

    places = {
        axis: xr.DataArray(
            random.uniform(0, float(truth[axis].max()), int(STATION_SHARE * side**2)), dims="station"
        )
        for axis in "yx"
    }
    table = truth.interp(places).rename(sample="case").to_dataframe("value").reset_index()
    table[["case", "y", "x", "value"]].to_csv(out / "stations.csv", index=False)


def main():
    options = example_flags(__doc__).parse_args()
    out = folder(options, "reconstruct")
    if not (out / "stations.csv").exists():
        write_examples(out, *((16, 1) if options.smoke else (48, 2)))
    effort = ("-n", 2, "--steps", 1) if options.smoke else ("-n", 8)
    for job, observed in {
        "downscaled": "coarse.nc",
        "filled": "clouded.nc",
        "assimilated": "stations.csv",
    }.items():
        if not (out / job).exists():
            files = {
                "context": "context.nc",
                "observed": observed,
                "truth": "truth.nc",
                "out": f"{job}.nc",
                "report": job,
            }
            run(
                "reconstruct",
                *(word for flag, name in files.items() for word in (f"--{flag}", out / name)),
                *effort,
            )


if __name__ == "__main__":
    raise SystemExit(main())
