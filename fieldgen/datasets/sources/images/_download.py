"""Download a file, or only its start, into a cache. What has arrived is never asked for again."""

import hashlib
import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from http import HTTPStatus
from pathlib import Path

import requests
from filelock import FileLock
from urllib3.exceptions import HTTPError, ProtocolError

from fieldgen.core.errors import FieldgenError
from fieldgen.datasets.sources import _http

_BLOCK_BYTES = 2**16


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
    def bytes_held(self) -> int:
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
        """Get the first `size` bytes, or the whole file if it is shorter. A broken download resumes."""
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(self._companion("lock")):
            failures, furthest = 0, self.bytes_held
            while not self.is_whole and self.bytes_held < size:
                try:
                    self._request(size, advance)
                except requests.RequestException as error:  # The session has retried it already.
                    raise self._failure(error) from error
                except HTTPError as error:
                    failures = 1 if self.bytes_held > furthest else failures + 1
                    furthest = max(furthest, self.bytes_held)
                    if failures > _http.RETRIES:
                        raise self._failure(error) from error
                    _http.pause_after(failures)
        return self.path

    def _failure(self, error: Exception) -> FieldgenError:
        status = _http.status_of(error) or 500
        remedy = "Repeat the command to resume"
        if status < 500 and status not in (408, 429):
            remedy = "Check the address, and the spelling and letter case of any class in it"
        return FieldgenError(
            f"Cannot download {self.url} ({_http.cause_of(error)}). {remedy}, or give a copy of the data as "
            "the source."
        )

    def _request(self, size: int, advance: Callable[[int], None]) -> None:
        whole = self._companion("whole")
        whole.unlink(missing_ok=True)
        headers = {"Range": f"bytes={self.bytes_held}-{size - 1}", "Accept-Encoding": "identity"}
        with _http.session().get(self.url, headers=headers, stream=True, timeout=_http.TIMEOUT) as response:
            if response.status_code == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE and self.bytes_held:
                whole.touch()
                return
            response.raise_for_status()
            start, total = _extent(response)
            if start > self.bytes_held:
                raise ProtocolError(f"the server sent bytes from {start}, not from {self.bytes_held}")
            with self.path.open("ab") as file:
                # A server that ignores the range starts again from the beginning.
                position = file.truncate(start)
                while position < size and (block := response.raw.read1(min(_BLOCK_BYTES, size - position))):
                    position += file.write(block)
                    advance(len(block))
        if position == total or (total is None and position < size):
            whole.touch()
        elif position < size:
            raise ProtocolError(f"the connection closed after {position} bytes")


def _extent(response: requests.Response) -> tuple[int, int | None]:
    """Where in the file a response starts, and the length of the file if the server gives it."""
    if response.status_code != HTTPStatus.PARTIAL_CONTENT:
        return 0, response.raw.length_remaining
    match = re.fullmatch(r"bytes (\d+)-\d+/(\d+|\*)", response.headers.get("Content-Range", ""))
    if not match:
        raise ProtocolError("the server did not say which bytes it sent")
    return int(match[1]), None if match[2] == "*" else int(match[2])
