"""`fieldgen build navier_stokes`."""

from pathlib import Path


def navier_stokes(
    *,
    out: Path = Path("out/navier_stokes.zarr"),
    preset: str = "quick",
    spec: Path | None = None,
    seed: int | None = None,
    workers: int | None = None,
    overwrite: bool = False,
) -> None:
    """Simulate decaying turbulence, with one task for each viscosity.

    Repeat an interrupted command to resume it.

    Parameters
    ----------
    out
        The Zarr store to write.
    preset
        quick (32×32) or paper (128×128).
    spec
        A TOML file whose settings replace the preset's.
    seed
        The seed of the initial conditions. By default 0, or the one in the TOML file.
    workers
        Threads to simulate on; by default, one a core. The fields do not depend on it.
    overwrite
        Replace a family that is already there.
    """
    from fieldgen.datasets.navier_stokes import build_navier_stokes

    build_navier_stokes(out, preset=preset, spec=spec, seed=seed, workers=workers, overwrite=overwrite)
    print(f"Wrote {out}")
