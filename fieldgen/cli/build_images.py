"""`fieldgen build quickdraw` and `fieldgen build food101`."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from fieldgen.cli._flags import DryRun, Overwrite, Spec

_Out = Annotated[Path, Parameter(help="The Zarr store to write.")]
_Classes = Annotated[str | None, Parameter(help="The classes to choose from, with commas. By default all.")]
_TrainClasses = Annotated[
    int | None, Parameter(help="How many classes are trained on. Up to 12 of the others are held out.")
]
_Images = Annotated[int | None, Parameter(help="The most pictures of a class. By default 1000.")]
_Seed = Annotated[int | None, Parameter(help="Fixes which classes are trained on and which are held out.")]


def quickdraw(
    source: str | None = None,
    *,
    out: _Out = Path("out/quickdraw.zarr"),
    classes: _Classes = None,
    train_classes: _TrainClasses = None,
    size: int | None = None,
    images: _Images = None,
    strokes: bool | None = None,
    seed: _Seed = None,
    spec: Spec = None,
    dry_run: DryRun = False,
    overwrite: Overwrite = False,
) -> None:
    """Make a task of each class of Quick, Draw! drawings.

    Repeat an interrupted command to resume it.

    Parameters
    ----------
    source
        A folder of .npy or .ndjson files, or a mirror's address. By default, the start of each of Google's
        files is downloaded.
    size
        The side of a picture. By default 28.
    strokes
        Draw the strokes at the size asked for, and do not resample the 28×28 bitmaps.
    """
    from fieldgen.datasets.sources.images.quickdraw import build_quickdraw, plan_quickdraw

    given = {"classes": classes, "train_classes": train_classes, "size": size, "images": images, "seed": seed}
    given |= {"strokes": strokes}
    _run(plan_quickdraw, build_quickdraw, out, dry_run, overwrite, source=source, spec=spec, **given)


def food101(
    source: str | None = None,
    *,
    out: _Out = Path("out/food101.zarr"),
    classes: _Classes = None,
    train_classes: _TrainClasses = None,
    size: int | None = None,
    images: _Images = None,
    seed: _Seed = None,
    spec: Spec = None,
    dry_run: DryRun = False,
    overwrite: Overwrite = False,
) -> None:
    """Make an RGB task of each dish of Food-101, whose photographs are for scientific fair use only.

    Repeat an interrupted command to resume it.

    Parameters
    ----------
    source
        food-101.tar.gz, the folder that it unpacks to, or a mirror's address. By default 5 GB are downloaded.
    size
        The side of a picture. By default 128.
    """
    from fieldgen.datasets.sources.images.food101 import build_food101, plan_food101

    given = {"classes": classes, "train_classes": train_classes, "size": size, "images": images, "seed": seed}
    _run(plan_food101, build_food101, out, dry_run, overwrite, source=source, spec=spec, **given)


def _run(
    plan: Callable[..., Mapping[str, str]],
    build: Callable[..., Path],
    out: Path,
    dry_run: bool,
    overwrite: bool,
    **given: Any,
) -> None:
    from fieldgen.datasets import open_family, summary

    if dry_run:
        summary.print_facts(plan(**given))
    else:
        summary.print_family(open_family(build(out=out, overwrite=overwrite, **given)))
