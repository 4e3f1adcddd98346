"""The flags that all builds share, and what each does with them."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from fieldgen.cli._flags import Scheduler, Spec


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Options:
    """Where a family goes.

    Parameters
    ----------
    out
        The Zarr store to write. By default out/NAME.zarr. Repeat an interrupted command to resume it.
    dry_run
        Say what would be built and how large it would be, and write no family.
    overwrite
        Replace a family that is already there.
    """

    out: Path | None = None
    spec: Spec = None
    dry_run: bool = False
    overwrite: bool = False

    def path(self, name: str) -> Path:
        return self.out or Path(f"out/{name}.zarr")


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Workers:
    """Where the work is done."""

    workers: Annotated[int | None, Parameter(help="Threads to work on here. By default one a core.")] = None
    scheduler: Scheduler = None


DEFAULTS, HERE = Options(), Workers()


def settings_among(arguments: dict[str, Any]) -> dict[str, Any]:
    """A command's own flags, from its `locals()`."""
    return {name: value for name, value in arguments.items() if not isinstance(value, Options | Workers)}


def build_and_show(build: Callable[..., Path], name: str, options: Options, **settings: Any) -> None:
    """Call one of the builders, and describe the family."""
    from fieldgen.datasets import open_family, summary

    path = build(out=options.path(name), spec=options.spec, overwrite=options.overwrite, **settings)
    summary.print_family(open_family(path))
