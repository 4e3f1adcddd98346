"""The flags that commands share. A command's docstring describes only its own."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

Spec = Annotated[Path | None, Parameter(help="A TOML file with these settings, and more. Flags outrank it.")]
Workers = Annotated[int | None, Parameter(help="Threads to work on here. By default one a core.")]
Processes = Annotated[int | None, Parameter(help="Start this many processes here, of one core each.")]
Scheduler = Annotated[
    str | None, Parameter(help="The address of a dask.distributed scheduler, to work on its cluster.")
]
DryRun = Annotated[bool, Parameter(help="Print the tasks and the store's size, and write no family.")]
Overwrite = Annotated[bool, Parameter(help="Replace a family that is already there.")]
