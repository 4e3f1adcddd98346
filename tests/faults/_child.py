"""Run one command, and break it at a given change to the disk. conftest.py supplies `job` and `report`."""

import errno
import io
import itertools
import os
import resource
import signal
import sys
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path

from fieldgen.cli import main

CHANGES = {"open", "os.mkdir", "os.rename", "os.link", "os.remove", "os.rmdir"}


def is_change(event, details, root):
    if event not in CHANGES or isinstance(details[0], int):
        return False
    path = Path(os.fsdecode(details[0]))
    if path.is_absolute() and not path.is_relative_to(root):
        return False
    if event == "open":
        return bool(details[2] & (os.O_WRONLY | os.O_RDWR))
    return event != "os.mkdir" or (path.parent.exists() and not path.exists())


def run(arguments, root, environment, setup="", kill_at=None, full_at=None, file_bytes=None):
    os.environ.clear()
    os.environ.update(environment)
    exec(setup, {})
    changes = itertools.count()

    def watch(event, details):
        if not is_change(event, details, root):
            return
        change = next(changes)
        if change == kill_at:
            os.kill(os.getpid(), signal.SIGKILL)
        if full_at is not None and change >= full_at and event in ("open", "os.mkdir"):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), os.fsdecode(details[0]))

    if file_bytes is not None:
        resource.setrlimit(resource.RLIMIT_FSIZE, (file_bytes, file_bytes))
    sys.addaudithook(watch)
    with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()) as errors:
        status = main(arguments)
    return status, errors.getvalue(), next(changes)


report.send(run(**job))  # noqa: F821
