"""The one HTTP session. It retries for long enough to outlast a hiccup, and no longer."""

import itertools
import time
from functools import cache
from http import HTTPStatus
from typing import Any

import requests
from requests.adapters import HTTPAdapter
from urllib3 import BaseHTTPResponse, Retry

# Seconds to connect, and seconds of silence in a reply.
TIMEOUT = (4, 45)
# The unit of every wait, in seconds.
PAUSE = 1.0
RETRIES = 4
_RETRIES_OFFLINE, _RETRIES_WHEN_LIMITED = 3, 9
_PASSING_STATUSES = (408, 500, 502, 503, 504)
_LONGEST_WAIT = 120


def pause_after(failures: int, asked: int = 0) -> None:
    """Wait twice as long after each failure, or as long as the server `asked`, up to a limit."""
    time.sleep(PAUSE * min(max(2 ** (failures - 1), asked), _LONGEST_WAIT))


class _Retry(Retry):
    """A request that was refused for its rate did nothing, so even a POST is sent again, and more often."""

    def is_retry(self, method: str, status_code: int, has_retry_after: bool = False) -> bool:
        may_pass = len(self.history) < RETRIES and super().is_retry(method, status_code)
        return may_pass or status_code == HTTPStatus.TOO_MANY_REQUESTS

    def sleep(self, response: BaseHTTPResponse | None = None) -> None:
        asked = response.headers.get("Retry-After", "") if response else ""
        pause_after(len(self.history), int(asked) if asked.isdecimal() else 0)


class _Adapter(HTTPAdapter):
    """`Retry` is done once the headers arrive. This also asks again for a body that stalls or is cut."""

    def send(self, request: requests.PreparedRequest, stream: bool = False, *given: Any, **named: Any) -> Any:
        for failures in itertools.count(1):
            response = super().send(request, stream, *given, **named)
            if stream or request.method != "GET":
                break
            try:
                _ = response.content
                break
            except (requests.ConnectionError, requests.exceptions.ChunkedEncodingError):
                if failures > RETRIES:
                    raise
                pause_after(failures)
        return response


@cache
def session() -> requests.Session:
    """The session of this process."""
    retry = _Retry(
        total=_RETRIES_WHEN_LIMITED,
        connect=_RETRIES_OFFLINE,
        read=RETRIES,
        other=0,
        status_forcelist=_PASSING_STATUSES,
        raise_on_status=False,
    )
    shared = requests.Session()
    for scheme in ("http://", "https://"):
        shared.mount(scheme, _Adapter(pool_maxsize=32, max_retries=retry))
    return shared


def status_of(error: Exception) -> int | None:
    """The HTTP status that an error stands for, if there was a reply."""
    response = error.response if isinstance(error, requests.HTTPError) else None
    return None if response is None else response.status_code


def cause_of(error: Exception) -> str:
    """A few words for a failed request."""
    return f"HTTP {status_of(error)}" if status_of(error) else type(error).__name__
