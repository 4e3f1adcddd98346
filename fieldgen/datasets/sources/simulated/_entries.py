"""The functions that users call to build a simulated family."""

from pathlib import Path

from fieldgen.core.outputs import PathLike
from fieldgen.core.settings import Spec
from fieldgen.datasets.sources.simulated.navier_stokes import specify
from fieldgen.datasets.sources.simulated.sweep import plan_sweep
from fieldgen.datasets.sources.simulated.systems import System
from fieldgen.datasets.sources.simulated.writing import write_plan


def build_navier_stokes(
    out: PathLike,
    *,
    preset: str | None = None,
    spec: Spec = None,
    seed: int | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    device: str | None = None,
    overwrite: bool = False,
    progress: bool = True,
) -> Path:
    """Simulate turbulence and write it as a family. Repeating an interrupted build resumes it.

    Parameters
    ----------
    out
        The Zarr store to write.
    preset
        "quick", "paper", "kolmogorov" or "fno". By default the one that `spec` names, or else "quick".
    spec
        A TOML file or a mapping, whose settings replace the preset's.
    seed
        Replaces the seed of the preset and of `spec`.
    workers
        Threads to simulate on; by default, one a core or one a GPU. The fields do not depend on it.
    scheduler
        The address of a dask.distributed scheduler, whose workers simulate instead.
    device
        "cpu" or "cuda". By default, CUDA if every worker has it.
    overwrite
        Replace a family that is already at `out`.
    progress
        Show a progress bar.
    """
    plan = specify(preset, spec, {"seed": seed}).plan()
    return write_plan(plan, out, workers, scheduler, device, overwrite, progress)


def build_simulated(
    equation: str | type[System],
    out: PathLike,
    *,
    preset: str | None = None,
    spec: Spec = None,
    seed: int | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    device: str | None = None,
    overwrite: bool = False,
    progress: bool = True,
) -> Path:
    """Simulate an equation at several parameters, as a family. Repeating an interrupted build resumes it.

    `equation` is "beta_plane", "passive_scalar", "sqg", "kuramoto_sivashinsky", "gray_scott",
    "swift_hohenberg" or "cahn_hilliard", each of which has the preset "quick". Or it is your own subclass of
    `System`, and then `spec` must list the splits. The other arguments are those of `build_navier_stokes`.
    """
    plan = plan_sweep(equation, preset, spec, {"seed": seed})
    return write_plan(plan, out, workers, scheduler, device, overwrite, progress)
