"""Download a file, or only its start, into a cache. What has arrived is never asked for again."""

import hashlib
import os
import re
import time
import urllib.error
import urllib.request
from collections.abc import Callable
from dataclasses import dataclass
from http import HTTPStatus
from http.client import HTTPException, HTTPResponse
from pathlib import Path
from ssl import SSLError

from filelock import FileLock

from fieldgen._errors import FieldgenError

_BLOCK_BYTES = 2**16
_TIMEOUT_SECONDS = 60
_PAUSES_SECONDS = (0.0, 1.0, 4.0)
_NETWORK_FAULTS = (urllib.error.URLError, HTTPException, ConnectionError, TimeoutError, SSLError)


@dataclass(frozen=True)
class Download:
    """The cached start of the file at `url`. A companion file marks it once it is whole."""

    url: str

    @property
    def path(self) -> Path:
        cache = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser() / "fieldgen" / "downloads"
        name = re.sub(r"[^\w.-]", "_", self.url.rpartition("/")[2])[-80:]
        return cache / f"{hashlib.sha256(self.url.encode()).hexdigest()[:12]}-{name}"

    @property
    def held(self) -> int:
        """How many bytes have arrived."""
        return self.path.stat().st_size if self.path.exists() else 0

    @property
    def is_whole(self) -> bool:
        return self._companion("whole").exists() and self.path.exists()

    def _companion(self, suffix: str) -> Path:
        return self.path.with_name(f"{self.path.name}.{suffix}")

    def discard(self) -> None:
        """Forget what has arrived, because it is wrong."""
        self._companion("whole").unlink(missing_ok=True)
        self.path.unlink(missing_ok=True)

    def fetch(self, size: int, advance: Callable[[int], None] = lambda _: None) -> Path:
        """Get the first `size` bytes, or the whole file if it is shorter. A broken connection is taken up."""
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(self._companion("lock")):
            failures, furthest = 0, self.held
            while not self.is_whole and self.held < size:
                try:
                    self._request(size, advance)
                except _NETWORK_FAULTS as error:
                    failures, furthest = (0, self.held) if self.held > furthest else (failures, furthest)
                    if failures == len(_PAUSES_SECONDS) or _is_final(error):
                        remedy = (
                            "Check the address, and the spelling and letter case of any class in it"
                            if _is_final(error)
                            else "Repeat the command to resume"
                        )
                        raise FieldgenError(
                            f"Cannot download {self.url}: {error}. {remedy}, or give a copy of the data as "
                            "the source."
                        ) from error
                    time.sleep(_PAUSES_SECONDS[failures])
                    failures += 1
        return self.path

    def _request(self, size: int, advance: Callable[[int], None]) -> None:
        self._companion("whole").unlink(missing_ok=True)
        request = urllib.request.Request(self.url, headers={"Range": f"bytes={self.held}-{size - 1}"})
        try:
            response = urllib.request.urlopen(request, timeout=_TIMEOUT_SECONDS)
        except urllib.error.HTTPError as error:
            if error.code != HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE or not self.held:
                raise
            self._companion("whole").touch()
            return
        with response, self.path.open("ab") as file:
            start, total = _extent(response)
            if start > self.held:
                raise HTTPException(f"the server sent bytes from {start}, not from {self.held}")
            # A server that ignores the range starts again from the beginning.
            position = file.truncate(start)
            while position < size and (block := response.read1(min(_BLOCK_BYTES, size - position))):
                position += file.write(block)
                advance(len(block))
        if position == total or (total is None and position < size and not response.length):
            self._companion("whole").touch()
        elif position < size:
            raise ConnectionError(f"the connection closed after {position} bytes")


def _extent(response: HTTPResponse) -> tuple[int, int | None]:
    """Where in the file a response starts, and the length of the file if the server gives it."""
    if response.status != HTTPStatus.PARTIAL_CONTENT:
        return 0, response.length
    match = re.fullmatch(r"bytes (\d+)-\d+/(\d+|\*)", response.headers.get("Content-Range", ""))
    if not match:
        raise HTTPException("the server did not say which bytes it sent")
    return int(match[1]), None if match[2] == "*" else int(match[2])


def _is_final(error: Exception) -> bool:
    """Whether asking again cannot help."""
    return isinstance(error, urllib.error.HTTPError) and error.code < 500 and error.code not in (408, 429)
