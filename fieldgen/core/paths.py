"""Paths as users give them."""

import os
import re
from pathlib import Path

from fieldgen.core.errors import FieldgenError

PathLike = str | os.PathLike[str]

# Path() turns s3://bucket into s3:/bucket, so one slash is enough. One letter is a Windows drive.
_URL = re.compile(r"((?:\w+::)*[A-Za-z][A-Za-z0-9+.-]+):[/\\]{1,2}(.*)", re.DOTALL)


def local_path(given: PathLike) -> Path:
    """The path, with ~ expanded. A URL is refused, since it would else be taken for a folder here."""
    if url := _URL.fullmatch(os.fspath(given)):
        raise FieldgenError(
            f"{url[1]}://{url[2]} is a URL, and a local path is needed here. Download an input first, "
            "write an output here and upload it afterwards, or mount the store as a folder."
        )
    return Path(given).expanduser()
