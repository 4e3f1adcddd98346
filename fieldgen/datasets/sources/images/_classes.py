"""What image families share: their settings, the choice of classes, and a class as a task."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import xarray as xr
from pydantic import BeforeValidator, Field, NonNegativeInt, PositiveInt

from fieldgen.core.errors import FieldgenError, unknown
from fieldgen.core.paths import local_path
from fieldgen.core.settings import Settings
from fieldgen.datasets.store.task import Task
from fieldgen.datasets.writing import Plan, Tasks, Unwritten
from fieldgen.io.formats.pictures import COLOURS

_VALUE_RANGE = [0, 255]
_MOST_TEST_CLASSES, _MOST_VALIDATION_CLASSES = 10, 2

Side = Annotated[int, Field(ge=8, le=1024)]


def _split_at_commas(names: Any) -> Any:
    """Let text with commas stand for a list."""
    return [name for name in names.split(",") if name.strip()] if isinstance(names, str) else names


class ImageSpecification(Settings):
    """See docs/files.md."""

    source: Annotated[str, BeforeValidator(str)] | None = None
    classes: Annotated[tuple[str, ...], BeforeValidator(_split_at_commas)] = ()
    train_classes: PositiveInt | None = None
    test_classes: NonNegativeInt | None = None
    validation_classes: NonNegativeInt | None = None
    size: Side
    images: Annotated[int, Field(ge=5)] = 1000
    seed: NonNegativeInt = 0

    _PATHS = ("source",)

    @property
    def url(self) -> str | None:
        """The source, if it is an address."""
        return self.source if self.source and self.source.startswith(("http://", "https://")) else None

    @property
    def path(self) -> Path | None:
        """The source, if it is on this machine."""
        if not self.source or self.url:
            return None
        if not (path := local_path(self.source)).exists():
            raise FieldgenError(f"{path} does not exist. Check the path, or give none to download the data.")
        return path

    def splits(self, available: Sequence[str]) -> dict[str, str]:
        """The split of each class that is used.

        Training classes come from the front of one shuffle, and held-out ones from its back. So a larger
        `train_classes` only adds classes, and the same classes are held out.
        """
        for name in set(self.classes) - set(available):
            raise unknown("class", name, available)
        names = sorted(set(self.classes or available))
        names = [names[index] for index in np.random.default_rng(self.seed).permutation(len(names))]
        train, validation, test = self._counts(len(names))
        held_out = names[::-1]
        return {
            **dict.fromkeys(names[:train], "train"),
            **dict.fromkeys(held_out[:validation], "validation"),
            **dict.fromkeys(held_out[validation : validation + test], "test"),
        }

    def _counts(self, total: int) -> tuple[int, int, int]:
        train, validation, test = self.train_classes, self.validation_classes, self.test_classes
        if validation is None:
            spare = total - (train or 1) - (1 if test is None else test)
            validation = max(0, min(spare, _MOST_VALIDATION_CLASSES, max(1, total // 20)))
        if test is None:
            spare = total - (train or 1) - validation
            test = max(0, min(spare, _MOST_TEST_CLASSES, spare if train else max(1, total // 5)))
        train = train or max(1, total - validation - test)
        if train + validation + test > total:
            raise FieldgenError(
                f"There are {total} classes: too few for {train} to train on, {validation} to validate on "
                f"and {test} to test on. Ask for fewer."
            )
        return train, validation, test


def plan_classes(
    splits: Mapping[str, str],
    make: Callable[[Unwritten], Tasks],
    settings: ImageSpecification,
    credit: str,
    symmetries: Sequence[str] = (),
) -> Plan:
    """A family with one task for each class."""
    source = settings.path.resolve().name if settings.path else None
    return Plan(
        list(splits),
        make,
        {**settings.model_dump(mode="json"), "source": source, "splits": splits},
        symmetries=symmetries,
        attrs={"kind": "images", "value_range": _VALUE_RANGE, "credit": credit},
    )


def as_task(name: str, split: str, pictures: np.ndarray, references: int, credit: str) -> Task:
    """Label pictures (sample, [channel,] y, x), whose row 0 is the bottom. The last are the references."""
    if references < 1 or len(pictures) - references < 3:
        raise FieldgenError(
            f"The class {name} has {len(pictures)} pictures: too few for 3 to train on and 1 to score "
            "against. Leave it out with --classes."
        )
    colours = {"channel": COLOURS} if pictures.ndim == 4 else {}
    coords = {"is_reference": ("sample", np.arange(len(pictures)) >= len(pictures) - references), **colours}
    attrs = {"periodic": 0, "value_range": _VALUE_RANGE, "attribution": credit}
    return Task(
        name, split, {}, xr.DataArray(pictures, coords, ("sample", *colours, "y", "x"), "image", attrs)
    )


def describe(splits: Mapping[str, str], settings: ImageSpecification, channels: int) -> dict[str, str]:
    """What a build would write."""
    by_split: dict[str, list[str]] = {}
    for name, split in splits.items():
        by_split.setdefault(split, []).append(name)
    size = 4e-6 * len(splits) * settings.images * channels * settings.size**2
    return {
        **{split: f"{len(names)}: {', '.join(names)}" for split, names in by_split.items()},
        "pictures": f"up to {settings.images} a class, {settings.size}×{settings.size}",
        "store": f"up to {size:.1f} MB before compression",
    }
