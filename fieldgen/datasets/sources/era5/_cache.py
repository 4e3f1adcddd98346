"""Keep what the Climate Data Store delivers, so that no request is ever sent twice.

For a request NAME, the folder NAME holds its verified files and their checksum, NAME.job the id of its
unfinished job, and NAME.split says that it was refused on cost.
"""

import hashlib
import os
import warnings
import zipfile
import zlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import dask
import numpy as np
import pandas as pd
import xarray as xr

from fieldgen.core.errors import FieldgenError
from fieldgen.core.outputs import publish, remove, sole_writer
from fieldgen.core.progress import progress_bar
from fieldgen.datasets.sources.era5._jobs import Jobs, TooCostlyError
from fieldgen.datasets.sources.era5._requests import Request
from fieldgen.fields import has_dates, name_axes
from fieldgen.io.era5_names import short_name
from fieldgen.io.formats import format_of
from fieldgen.io.listing import read_arrays
from fieldgen.io.opening import select_fields
from fieldgen.io.variables import variables_of

_CHECKSUM = ".sha256"


def default_folder() -> Path:
    """Where downloads are kept, unless the user says otherwise."""
    return Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache") / "fieldgen" / "era5"


@dataclass(frozen=True)
class Cache:
    """A folder of downloads."""

    folder: Path

    def _path(self, request: Request, suffix: str = "") -> Path:
        return self.folder / f"{request.name}{suffix}"

    def has(self, request: Request) -> bool:
        """Whether a request is downloaded."""
        return self._path(request).exists()

    def parts(self, requests: Iterable[Request]) -> list[Request]:
        """The requests, with each that was refused on cost replaced by its halves."""
        parts = []
        for request in requests:
            refused = self._path(request, ".split").exists()
            parts += self.parts(_halves(request)) if refused else [request]
        return parts

    def read(self, requests: Sequence[Request], progress: bool) -> list[xr.DataArray]:
        """The arrays of some requests. Those that are missing or damaged are downloaded first, in turn."""
        if missing := [request for request in self.parts(requests) if not self._is_whole(request)]:
            jobs, total = Jobs(), sum(request.fields for request in missing)
            with (
                sole_writer(self.folder / "downloads"),
                progress_bar("Downloading", total, progress) as advance,
            ):
                for request in missing:
                    self._download(request, jobs, advance)
        return [array for request in self.parts(requests) for array in _arrays(self._path(request), request)]

    def _is_whole(self, request: Request) -> bool:
        folder = self._path(request)
        if (folder / _CHECKSUM).exists() and (folder / _CHECKSUM).read_bytes() != _checksum(folder):
            warnings.warn(f"{folder} has been damaged, and is downloaded again.", stacklevel=2)
            return False
        return folder.exists()

    def _download(self, request: Request, jobs: Jobs, advance: Callable[..., None]) -> None:
        partial, ticket = self._path(request, ".partial"), self._path(request, ".job")
        remove(partial)
        partial.mkdir()
        try:
            jobs.run(request, partial / "data.nc", ticket, lambda note: advance(0, note))
            try:
                _verify(partial, request)
            except FieldgenError:
                ticket.unlink()  # The same job would deliver the same file.
                raise
            (partial / _CHECKSUM).write_bytes(_checksum(partial))
            publish(partial, self._path(request))
            ticket.unlink()
            advance(request.fields)
        except TooCostlyError:
            if len(request.times) == 1:
                raise
            self._path(request, ".split").touch()
            for half in _halves(request):
                self._download(half, jobs, advance)
        finally:
            remove(partial)


def _checksum(folder: Path) -> bytes:
    digests = []
    for path in sorted(folder.rglob("*.nc")):
        with path.open("rb") as file:
            digests.append(hashlib.file_digest(file, "sha256").hexdigest())
    return "\n".join(digests).encode()


def _halves(request: Request) -> list[Request]:
    """A little over half, so that months of unequal length still make two parts."""
    return request.split(int(0.55 * request.fields))


def _arrays(folder: Path, request: Request) -> list[xr.DataArray]:
    """A variable that had a request to itself takes the name that it was asked for by."""
    arrays, wanted = read_arrays(folder), request.inputs["variable"]
    if len(wanted) == 1 == len(variables_of(arrays)):
        return [array.rename(short_name(wanted[0])) for array in arrays]
    return arrays


def _verify(folder: Path, request: Request) -> None:
    """Unpack a zip, whatever its name, and read every value of every variable and level asked for."""
    try:
        _unzip(folder / "data.nc")
        arrays = _arrays(folder, request)
        levels = [float(level) for level in request.inputs.get("pressure_level", ())]
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", UserWarning)  # They come again when the fields are opened.
            variables = [select_fields(arrays, name, levels, None) for name in request.inputs["variable"]]
        found = dask.compute(*(np.isfinite(fields.data).any() for fields in variables))
    except (FieldgenError, zipfile.BadZipFile, zlib.error) as error:
        raise FieldgenError(f"The download of {request} is faulty, and is not kept: {error}") from error
    _check_times(arrays, request)
    if not all(found):
        raise FieldgenError(
            f"The download of {request} has a variable with no data, and is not kept. Check the box: "
            "ERA5-Land is missing at sea, and sea variables on land."
        )


def _unzip(path: Path) -> None:
    if format_of(path) == "zip":
        archive = path.rename(path.with_name(".archive"))
        with zipfile.ZipFile(archive) as members:
            members.extractall(path.parent)
        archive.unlink()


def _check_times(arrays: Sequence[xr.DataArray], request: Request) -> None:
    """A request that reaches past the newest data succeeds, with those times left out."""
    for name in variables_of(arrays):
        parts = [name_axes(array) for array in arrays if array.name == name]
        received = pd.DatetimeIndex([time for p in parts if has_dates(p) for time in p["time"].values.flat])
        received = received.to_period("M").to_timestamp() if request.monthly else received
        missing = request.required_times.difference(received)
        if len(missing):
            raise FieldgenError(
                f"The download of {name} lacks {len(missing)} of the {len(request.times)} times asked for, "
                f"from {missing[0]} to {missing[-1]}, and is not kept. ERA5 is about five days behind: "
                "change --start or --end to leave those out."
            )
