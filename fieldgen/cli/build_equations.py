"""`fieldgen build beta_plane`, and the other equations whose tasks differ in their parameters."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from fieldgen.cli._flags import Overwrite, Scheduler, Spec, Workers

if TYPE_CHECKING:
    from fieldgen.datasets.sources.simulated.plan import Plan

SUMMARIES = {
    "beta_plane": "Simulate turbulence on a beta plane, where Rossby waves make jets.",
    "passive_scalar": "Simulate turbulence and a scalar that it stirs, as two channels.",
    "sqg": "Simulate surface quasi-geostrophic fronts and filaments.",
    "kuramoto_sivashinsky": "Simulate the wrinkled flame front of Kuramoto and Sivashinsky.",
    "reaction_diffusion": "Simulate Gray–Scott, Swift–Hohenberg or Cahn–Hilliard patterns.",
}


def command(name: str) -> Callable[..., None]:
    """The command that builds one of `SUMMARIES`."""
    default_out = Path(f"out/{name}.zarr")

    def build(
        *,
        out: Path = default_out,
        equation: Annotated[str | None, Parameter(parse=name == "reaction_diffusion")] = None,
        preset: str | None = None,
        spec: Spec = None,
        resolution: int | None = None,
        pool: int | None = None,
        reference: int | None = None,
        seed: int | None = None,
        changes: Annotated[list[str] | None, Parameter(name="--set")] = None,
        workers: Workers = None,
        scheduler: Scheduler = None,
        device: str | None = None,
        dry_run: bool = False,
        overwrite: Overwrite = False,
    ) -> None:
        """SUMMARY

        There is one task for each choice of parameters. Repeat an interrupted command to resume it.

        Parameters
        ----------
        out
            The Zarr store to write.
        equation
            gray_scott (the default), swift_hohenberg or cahn_hilliard.
        preset
            The settings to start from. By default quick (32×32).
        resolution
            The side of the stored fields.
        pool
            Fields in each task for contexts and training.
        reference
            Held-out fields in each task outside the train split.
        seed
            The seed of the initial conditions. By default 0.
        changes
            Any other setting, or a parameter that all tasks share, as NAME=VALUE. May be repeated.
        device
            cpu or cuda. By default, cuda if every worker has it.
        dry_run
            Estimate the time and the size, and write nothing.
        """
        from fieldgen.core.settings import parse_assignments
        from fieldgen.datasets.sources.simulated.sweep import plan_sweep

        flags = {"equation": equation, "resolution": resolution, "seed": seed}
        given = parse_assignments(changes or []) | {k: v for k, v in flags.items() if v is not None}
        plan = plan_sweep(name, preset, spec, given, pool=pool, reference=reference)
        carry_out(plan, out, dry_run, workers, scheduler, device, overwrite)

    build.__doc__ = (build.__doc__ or "").replace("SUMMARY", SUMMARIES[name])
    return build


def carry_out(
    plan: "Plan",
    out: Path,
    dry_run: bool,
    workers: int | None,
    scheduler: str | None,
    device: str | None,
    overwrite: bool,
) -> None:
    """Estimate a plan, or else write it and describe the family."""
    from fieldgen.datasets import open_family, summary
    from fieldgen.datasets.sources.simulated.estimate import describe, estimate
    from fieldgen.datasets.sources.simulated.writing import write_plan

    if dry_run:
        print(describe(estimate(plan)))
    else:
        summary.print_family(open_family(write_plan(plan, out, workers, scheduler, device, overwrite)))
