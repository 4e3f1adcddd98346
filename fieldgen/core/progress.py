"""Progress bars, on standard error so that results can be piped."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

from fieldgen.core.text import printable

_SECONDS_BETWEEN_LINES = 30.0


@contextmanager
def progress_bar(description: str, total: float | None, shown: bool = True) -> Iterator[Callable[..., None]]:
    """Yield `advance(amount=1, note="")`. Where there is no terminal, a line is printed now and then."""
    console = Console(stderr=True)
    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TimeElapsedColumn(),
        TextColumn("{task.fields[note]}", markup=False),
    )
    with Progress(*columns, console=console, disable=not shown, refresh_per_second=2) as bar:
        task = bar.add_task(description, total=total, note="")
        last_line = time.monotonic()

        def advance(amount: float = 1, note: str = "") -> None:
            nonlocal last_line
            bar.update(task, advance=amount, note=printable(note))
            if shown and not console.is_terminal and time.monotonic() - last_line > _SECONDS_BETWEEN_LINES:
                last_line = time.monotonic()
                console.print(bar.make_tasks_table(bar.tasks))

        yield advance
