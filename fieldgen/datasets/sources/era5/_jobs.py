"""Run one job on the Climate Data Store through cdsapi, and explain its refusals.

cdsapi's own retries wait for hours when offline, ignore Retry-After and can submit a job twice. So
our session retries in their place, but for the download, which they resume.
"""

import re
import time
import warnings
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any

import cdsapi
import requests
from ecmwf.datastores import Remote
from ecmwf.datastores.processing import DownloadError, ProcessingFailedError

from fieldgen.core.errors import FieldgenError
from fieldgen.datasets.sources import _http
from fieldgen.datasets.sources._http import cause_of, status_of
from fieldgen.datasets.sources.era5._requests import Request

_SITE = "https://cds.climate.copernicus.eu"
_DATASET = _SITE + "/datasets/{}"
_SET_UP = (
    f"Copy your token from {_SITE}/profile, and write the lines `url: {_SITE}/api` and `key: TOKEN` in "
    "~/.cdsapirc, or set CDSAPI_URL and CDSAPI_KEY."
)
_REMEDIES = {
    "licences not accepted": f"Accept it at {_DATASET}?tab=download#manage-licences, then rerun.",
    "has been rejected": f"Let your jobs at {_SITE}/requests end, or delete them, then rerun.",
    "available yet": "ERA5 is about five days behind. Give an earlier --end.",
    "rate limit": "Wait some minutes, then repeat the command: it collects the same job.",
}
_OTHER_REMEDY = f"Check the variables, levels and dates against {_DATASET}, then repeat the command."
_LONGEST_POLL = 60


class TooCostlyError(FieldgenError):
    """The request must be split."""


class Jobs:
    """The user's account. Nothing is contacted, and no key is needed, until a job is run."""

    @cached_property
    def _client(self) -> Any:
        url, key, verify = _credentials()
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # The constructor warns if it cannot fetch the news.
            return cdsapi.Client(
                url=url,
                key=key,
                verify=verify,
                quiet=True,
                progress=False,
                timeout=_http.TIMEOUT,
                retry_max=1,
                session=_http.session(),
                delete=False,
                debug_callback=lambda *_, **__: None,  # The debug log holds the key.
            )

    def run(self, request: Request, target: Path, ticket: Path, report: Callable[[str], None]) -> None:
        """Download a request's result. The file `ticket` keeps the job's id for as long as it is of use."""
        try:
            if ticket.exists() and self._collect_earlier(ticket, target, report):
                return
            job = self._submit(request)
            ticket.write_text(job.request_id)
            _collect(job, target, report)
        except (requests.RequestException, DownloadError, ProcessingFailedError) as error:
            if status_of(error) in (400, 404) or isinstance(error, ProcessingFailedError):
                ticket.unlink(missing_ok=True)
            explained = _explain(error, request, self._client.url)
            raise type(explained)(str(explained).replace(self._client.key, "<key>")) from None

    def _collect_earlier(self, ticket: Path, target: Path, report: Callable[[str], None]) -> bool:
        """Whether the job of an earlier run was collected. It may have vanished, or its result expired."""
        job_id = ticket.read_text(errors="replace").strip()
        if re.fullmatch(r"[\w-]+", job_id, re.ASCII):
            try:
                _collect(self._client.client.get_remote(job_id), target, report)
                return True
            except (requests.HTTPError, ProcessingFailedError) as error:
                if status_of(error) not in (None, 404):
                    raise
        ticket.unlink()
        return False

    def _submit(self, request: Request) -> Remote:
        process = self._client.client.get_process(request.dataset)
        try:
            return process.submit(dict(request.inputs))
        except requests.RequestException as error:
            if (status_of(error) or 500) < 500:
                raise
            raise FieldgenError(
                f"The Climate Data Store did not confirm the job ({cause_of(error)}). If it shows at "
                f"{_SITE}/requests, delete it there. Then repeat the command."
            ) from None


def _credentials() -> tuple[str, str, bool]:
    try:
        url, key, verify = cdsapi.api.get_url_key_verify(None, None, None)
    except Exception:  # cdsapi raises a bare Exception.
        raise FieldgenError(
            f"No key for the Climate Data Store was found. {_SET_UP} --source arco needs no account."
        ) from None
    url, key = url.strip().rstrip("/"), key.strip().strip("\"'")
    if ":" in key or url.endswith("/api/v2"):
        raise FieldgenError(f"UID:KEY and /api/v2 belong to the old, closed Climate Data Store. {_SET_UP}")
    if not re.fullmatch(r"[!-~]+", key):
        raise FieldgenError(f"The key for the Climate Data Store is empty or has stray characters. {_SET_UP}")
    return url, key, verify


def _collect(job: Remote, target: Path, report: Callable[[str], None]) -> None:
    pause = 1.0
    while (status := job.status) in ("accepted", "running"):
        report(f"job {job.request_id} is {'queued' if status == 'accepted' else status}")
        time.sleep(_http.PAUSE * pause)
        pause = min(1.5 * pause, _LONGEST_POLL)
    results = job.get_results()
    report(f"job {job.request_id} is downloading")
    results.retry_options = {"maximum_tries": 5, "retry_after": 2 * _http.PAUSE}
    try:
        results.download(str(target))
    except (OSError, AssertionError) as error:
        if isinstance(error, OSError) and not isinstance(error, requests.RequestException):
            raise
        raise DownloadError(cause_of(error)) from None


def _explain(error: Exception, request: Request, url: str) -> FieldgenError:
    status = status_of(error)
    # The first line of an HTTP error is its status and address, and the rest are the server's words.
    reason = " ".join(str(error).splitlines()[1 if status else 0 :]).rstrip(". ")[:400] or cause_of(error)
    if isinstance(error, DownloadError):
        return FieldgenError(
            f"The download broke off ({reason}). Repeat the command: it collects the same job."
        )
    if isinstance(error, requests.RequestException) and (status or 500) >= 500:
        return FieldgenError(
            f"Cannot reach the Climate Data Store at {url} ({cause_of(error)}). Check the network, then "
            "repeat the command: it collects the same job."
        )
    if status == 401:
        return FieldgenError(f"The Climate Data Store does not accept the key. {_SET_UP}")
    remedy = next((remedy for words, remedy in _REMEDIES.items() if words in reason.lower()), _OTHER_REMEDY)
    kind = TooCostlyError if status == 403 and re.search("cost limits|too large", reason) else FieldgenError
    return kind(f"The Climate Data Store refused {request}: {reason}. {remedy.format(request.dataset)}")
