"""The one loop that writes a family. A source says which tasks there are, and makes those it is asked for."""

from collections.abc import Callable, Generator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from fieldgen.core.outputs import Output
from fieldgen.core.progress import progress_bar
from fieldgen.datasets.store.task import Task
from fieldgen.datasets.store.writer import write_family

Tasks = Generator[Task, None, None]


@dataclass(frozen=True)
class Unwritten:
    """The tasks that a family still lacks, and what a source may use in making them."""

    names: Sequence[str]
    scratch: Path
    """A folder that outlasts a kill, and goes when the build ends."""
    advance: Callable[..., None]
    """`advance(amount=1, note="")` moves the progress bar, on which a task counts 1."""


@dataclass(frozen=True)
class Plan:
    """A family that is yet to be written. A task with no symmetries or mirror of its own has the family's."""

    names: Sequence[str]
    make: Callable[[Unwritten], Tasks]
    """Yields tasks in any order, and may leave some out. Each is stored before the next is asked for."""
    specification: Mapping[str, Any]
    """JSON data that fixes every stored value. A stopped build is resumed only if it is the same."""
    periodic: bool = False
    symmetries: Sequence[str] = ()
    attrs: Mapping[str, Any] = field(default_factory=dict)


def write_plan(plan: Plan, output: Output, progress: bool = True) -> Path:
    """Make and store the tasks that an earlier, stopped build did not, and then publish the family."""
    with write_family(
        output,
        tasks=plan.names,
        specification=plan.specification,
        periodic=plan.periodic,
        symmetries=plan.symmetries,
        attrs=plan.attrs,
    ) as writer:
        if names := [name for name in plan.names if not writer.has(name)]:
            with (
                progress_bar("Building", len(names), progress) as advance,
                closing(plan.make(Unwritten(names, writer.scratch, advance))) as tasks,
            ):
                for task in tasks:
                    mirror = task.mirror if set(task.mirror) != {"scalar"} else None
                    own = task.periodic, task.symmetries or None, mirror
                    writer.write(task.name, task.split, task.fields, task.parameters, *own)
    return output.path
