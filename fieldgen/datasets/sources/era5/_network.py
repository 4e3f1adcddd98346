"""Retry what a network fails at, for long enough to outlast a hiccup and no longer."""

import time
from collections.abc import Callable
from typing import TypeVar

import requests

# Seconds to connect, and seconds of silence in a reply.
TIMEOUT = (4, 45)
# The unit of every wait, in seconds.
PAUSE = 1.0
_PASSING_STATUSES = (408, 500, 502, 503, 504)
_MOST_TRIES, _MOST_TRIES_WHEN_LIMITED = 5, 10
_LONGEST_WAIT = 120
_SECONDS_OFFLINE = 20

Result = TypeVar("Result")


def status_of(error: Exception) -> int | None:
    """The HTTP status that an error stands for, if there was a reply."""
    return (
        error.response.status_code
        if isinstance(error, requests.HTTPError) and error.response is not None
        else None
    )


def patiently(call: Callable[[], Result], *, repeatable: bool = True) -> Result:
    """Call again, after doubling pauses. What is not `repeatable` is sent again only after a 429."""
    started, tries = time.monotonic(), 0
    while True:
        tries += 1
        try:
            return call()
        except requests.RequestException as error:
            wait = 2 ** (tries - 1)
            if status_of(error) == 429 and tries < _MOST_TRIES_WHEN_LIMITED:
                asked = getattr(error.response, "headers", {}).get("Retry-After", "")
                wait = max(wait, int(asked) if asked.isdecimal() else 0)
            elif not (repeatable and tries < _MOST_TRIES and _may_pass(error, time.monotonic() - started)):
                raise
            time.sleep(PAUSE * min(wait, _LONGEST_WAIT))


def _may_pass(error: requests.RequestException, seconds: float) -> bool:
    if isinstance(error, requests.exceptions.SSLError):
        return False
    if isinstance(error, requests.ConnectionError | requests.Timeout):
        return seconds < _SECONDS_OFFLINE
    return (
        isinstance(error, requests.exceptions.ChunkedEncodingError) or status_of(error) in _PASSING_STATUSES
    )


def cause_of(error: Exception) -> str:
    """A few words for a failed request."""
    return f"HTTP {status_of(error)}" if status_of(error) else type(error).__name__
