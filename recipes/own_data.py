"""From your own files to a report. Whatever this script does not know goes to `fieldgen build files`.

    python recipes/own_data.py                  # first writes example files, with the solver
    python recipes/own_data.py 'shear_flow/*/*.hdf5' --variable tracer --task-by Reynolds --size 32x64

Repeat the command after an interruption: finished parts are kept.
"""

import argparse
from pathlib import Path

import h5py
import numpy as np
from _steps import build_train_evaluate

EXAMPLE_FLAGS = "--axes trajectory,time,y,x --task-by viscosity --periodic --quantity vorticity"
EXAMPLE_SYMMETRIES = "shift_x,shift_y,flip_x,flip_y,transpose"


def write_examples(folder: Path, trajectories: int, side: int):
    """One plain HDF5 file for each viscosity, as another program might leave them."""
    from scipy.ndimage import gaussian_filter

    from fieldgen.solvers import NavierStokes2D

    folder.mkdir(parents=True, exist_ok=True)
    for index, viscosity in enumerate(np.geomspace(0.01, 0.06, 6).round(4)):
        noise = np.random.default_rng(index).standard_normal((trajectories, side, side))
        vorticity, frames = gaussian_filter(noise, side / 16, mode="wrap", axes=(1, 2)), []
        vorticity = 2 * (vorticity - vorticity.mean((1, 2), keepdims=True)) / vorticity.std()
        for time in (1.5, 0.5):
            vorticity = NavierStokes2D(viscosity=float(viscosity)).solve(vorticity, time=time)
            frames.append(vorticity)
        with h5py.File(folder / f"run{index}.h5", "w") as file:
            file["vorticity"], file.attrs["viscosity"] = np.stack(frames, 1).astype(np.float32), viscosity


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter, allow_abbrev=False
    )
    parser.add_argument(
        "--out", type=Path, default=Path("out/own_data"), help="for the family, run and report"
    )
    parser.add_argument("--minutes", type=float, default=5.0, help="how long to train")
    parser.add_argument("--smoke", action="store_true", help="take seconds, to check that everything runs")
    options, build = parser.parse_known_args()
    if not build:
        if not (options.out / "family.zarr").exists():
            write_examples(options.out / "files", *((8, 16) if options.smoke else (256, 32)))
        build = [options.out / "files", *EXAMPLE_FLAGS.split(), "--symmetries", EXAMPLE_SYMMETRIES]
    build_train_evaluate(["files", *build], options.out, options.minutes, options.smoke)


if __name__ == "__main__":
    main()
