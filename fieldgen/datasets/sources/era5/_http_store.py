"""A Zarr store over HTTP. Only a 404 reads as a missing chunk: any other failure is retried, then raised.

fsspec's HTTP file system retries nothing, so one 503 or cut reply among thousands would end a download.
"""

import asyncio
import json

import requests
import xarray as xr
from zarr.abc.store import ByteRequest
from zarr.core.buffer import Buffer, BufferPrototype
from zarr.storage import MemoryStore, WrapperStore

from fieldgen.core.errors import FieldgenError
from fieldgen.datasets.sources import _http
from fieldgen.io.codecs import refuse_pickle


class _HttpStore(WrapperStore):
    """Reads whole objects, which is all that format 2 needs."""

    def __init__(self, url: str) -> None:
        super().__init__(MemoryStore(read_only=True))
        self.url = url

    async def get(
        self, key: str, prototype: BufferPrototype, byte_range: ByteRequest | None = None
    ) -> Buffer | None:
        try:
            content = await asyncio.to_thread(self._download, key)
        except requests.RequestException as error:
            raise FieldgenError(
                f"Cannot download from {self.url} ({_http.cause_of(error)}). Check the network, then repeat "
                "the command to resume."
            ) from None
        return None if content is None else prototype.buffer.from_bytes(content)

    def _download(self, key: str) -> bytes | None:
        response = _http.session().get(f"{self.url}/{key}", timeout=_http.TIMEOUT)
        if response.status_code == 404:
            return None
        response.raise_for_status()
        if key.endswith((".zmetadata", ".zarray")):
            refuse_pickle(json.loads(response.content), self.url)
        return response.content


def open_store(url: str) -> xr.Dataset:
    """Open a consolidated store lazily. Only its metadata and its axes are downloaded."""
    if not url.startswith(("http://", "https://")):
        raise FieldgenError(f"{url} is not an http(s) address. Give a local store as a path, with no --url.")
    try:
        return xr.open_dataset(
            _HttpStore(url.rstrip("/")),  # type: ignore[arg-type]
            engine="zarr",
            cache=False,
            consolidated=True,
            zarr_format=2,
            decode_timedelta=False,
        )
    except FieldgenError:
        raise
    except (OSError, ValueError, KeyError) as error:
        raise FieldgenError(f"{url} is not a Zarr store with consolidated metadata. Check --url.") from error
