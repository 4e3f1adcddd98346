"""Run commands in processes of their own, and kill them or fill their disk.

A moment is counted in changes to the disk (a file opened to write, a folder made, a rename, a removal), so
a loaded machine does not move it. `setup` is Python that the process runs first, to shrink a block, say.
"""

import multiprocessing
import os
import random
import runpy
import signal
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import pytest

CHILD = str(Path(__file__).with_name("_child.py"))


class Outcome(NamedTuple):
    status: int
    stderr: str = ""
    changes: int = 0


@pytest.fixture(scope="session")
def command(tmp_path_factory):
    """Return `run(*arguments, setup="") -> Outcome`. Processes are forked, so torch is imported only once."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(
        ["fieldgen.cli", "fieldgen.datasets.sources.simulated", "fieldgen.sampling"]
    )

    def run(*arguments, **options):
        job = {"arguments": list(map(str, arguments)), "root": tmp_path_factory.getbasetemp(), **options}
        receiver, report = context.Pipe(duplex=False)
        given = {"job": job | {"environment": dict(os.environ)}, "report": report}
        process = context.Process(target=runpy.run_path, args=(CHILD, given))
        outcome = None
        with receiver:
            with report:
                process.start()
            with suppress(EOFError):
                outcome = Outcome(*receiver.recv())
        process.join()
        assert outcome or process.exitcode == -signal.SIGKILL, "The command ended with a traceback."
        return outcome or Outcome(process.exitcode)

    return run


@pytest.fixture(scope="session")
def kill(command):
    """Return `run(*arguments, among, seed, setup="")`, which sends SIGKILL just before one of the changes.

    `among` is a range of them, such as `range(1, unbroken.changes)`, and `seed` chooses one.
    """

    def run(*arguments, among, seed, setup=""):
        outcome = command(*arguments, setup=setup, kill_at=random.Random(seed).choice(among))
        assert outcome.status == -signal.SIGKILL, f"The command ended before it was killed: {outcome}"

    return run


@pytest.fixture(scope="session")
def full_disk(command):
    """Return `run(*arguments, after=None, file_bytes=None, setup="") -> Outcome`.

    From change number `after`, Python can make no file or folder (ENOSPC). With `file_bytes`, any write
    past that size is cut short (EFBIG), in libraries written in C too.
    """

    def run(*arguments, after=None, file_bytes=None, setup=""):
        return command(*arguments, setup=setup, full_at=after, file_bytes=file_bytes)

    return run
