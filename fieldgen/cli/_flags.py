"""The flags that commands share. A command's docstring describes only its own."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

Spec = Annotated[Path | None, Parameter(help="A TOML file with these settings, and more. Flags outrank it.")]
Processes = Annotated[int | None, Parameter(help="Start this many processes here, of one core each.")]
Scheduler = Annotated[
    str | None, Parameter(help="The address of a dask.distributed scheduler, to work on its cluster.")
]
