"""From your own files to a report.

    python recipes/own_data.py                  # first writes example files, with the solver
    python recipes/own_data.py 'shear_flow/*/*.hdf5' --variable tracer --task-by Reynolds --size 32x64

Files and other flags go to `fieldgen build files`.
"""

from pathlib import Path

import h5py
import numpy as np
from _steps import build_train_evaluate, common_flags, folder

EXAMPLE_FLAGS = "--axes trajectory,time,y,x --task-by viscosity --periodic --quantity vorticity"
EXAMPLE_SYMMETRIES = "shift_x,shift_y,flip_x,flip_y,transpose"


def write_examples(files: Path, trajectories: int, side: int):
    """One plain HDF5 file for each viscosity, as another program might leave them."""
    from scipy.ndimage import gaussian_filter

    from fieldgen.solvers import NavierStokes2D

    files.mkdir(parents=True, exist_ok=True)
    for index, viscosity in enumerate(np.geomspace(0.01, 0.06, 6).round(4)):
        noise = np.random.default_rng(index).standard_normal((trajectories, side, side))
        vorticity, frames = gaussian_filter(noise, side / 16, mode="wrap", axes=(1, 2)), []
        vorticity = 2 * (vorticity - vorticity.mean((1, 2), keepdims=True)) / vorticity.std()
        for time in (1.5, 0.5):
            vorticity = NavierStokes2D(viscosity=float(viscosity)).solve(vorticity, time=time)
            frames.append(vorticity)
        with h5py.File(files / f"run{index}.h5", "w") as file:
            file["vorticity"], file.attrs["viscosity"] = np.stack(frames, 1).astype(np.float32), viscosity


def main():
    options, flags = common_flags(__doc__).parse_known_args()
    out = folder(options, "own_data")
    if not flags:
        if not (out / "family.zarr").exists():
            write_examples(out / "files", *((8, 16) if options.smoke else (256, 32)))
        flags = [out / "files", *EXAMPLE_FLAGS.split(), "--symmetries", EXAMPLE_SYMMETRIES]
    build_train_evaluate(["files", *flags], out, options)


if __name__ == "__main__":
    raise SystemExit(main())
