"""`fieldgen build quickdraw` and `fieldgen build food101`."""

from pathlib import Path
from typing import Any


def quickdraw(
    source: str | None = None,
    *,
    out: Path = Path("out/quickdraw.zarr"),
    classes: str | None = None,
    train_classes: int | None = None,
    size: int | None = None,
    images: int | None = None,
    strokes: bool | None = None,
    seed: int | None = None,
    spec: Path | None = None,
    dry_run: bool = False,
    overwrite: bool = False,
) -> None:
    """Make a task of each class of Quick, Draw! drawings.

    Repeat an interrupted command to resume it.

    Parameters
    ----------
    source
        A folder of .npy or .ndjson files, or a mirror's address. By default, the start of each of Google's
        files is downloaded.
    out
        The Zarr store to write.
    classes
        The classes to choose from, such as 'cat,dog,alarm clock'. By default all.
    train_classes
        How many classes are trained on. Up to 12 of the others are held out.
    size
        The side of a picture. By default 28.
    images
        The most drawings of a class. By default 1000.
    strokes
        Draw the strokes at the size asked for, and do not resample the 28×28 bitmaps.
    seed
        Fixes which classes are trained on and which are held out.
    spec
        A TOML file of settings. Flags outrank it.
    dry_run
        Print the classes and the store's size. Only the list of classes is downloaded.
    overwrite
        Replace a family that is already there.
    """
    from fieldgen.datasets import _summary, build_quickdraw, open_family
    from fieldgen.datasets.images._classes import describe
    from fieldgen.datasets.images._quickdraw import QuickDrawSpecification, find_classes

    given = _given(classes, train_classes=train_classes, size=size, images=images, strokes=strokes, seed=seed)
    if dry_run:
        settings = QuickDrawSpecification.resolve(spec, source=source, **given)
        _summary.print_facts(describe(settings.splits(list(find_classes(settings))), settings, channels=1))
        return
    _summary.print_family(open_family(build_quickdraw(source, out, spec=spec, overwrite=overwrite, **given)))


def food101(
    source: str | None = None,
    *,
    out: Path = Path("out/food101.zarr"),
    classes: str | None = None,
    train_classes: int | None = None,
    size: int | None = None,
    images: int | None = None,
    seed: int | None = None,
    spec: Path | None = None,
    dry_run: bool = False,
    overwrite: bool = False,
) -> None:
    """Make an RGB task of each dish of Food-101, whose photographs are for scientific fair use only.

    Repeat an interrupted command to resume it.

    Parameters
    ----------
    source
        food-101.tar.gz, the folder that it unpacks to, or a mirror's address. By default 5 GB are downloaded.
    out
        The Zarr store to write.
    classes
        The classes to choose from, such as pizza,ramen,sushi. By default all.
    train_classes
        How many classes are trained on. Up to 12 of the others are held out.
    size
        The side of a picture. By default 128.
    images
        The most pictures of a class. By default all 1000.
    seed
        Fixes which classes are trained on and which are held out.
    spec
        A TOML file of settings. Flags outrank it.
    dry_run
        Print the classes and the store's size, or else what would be downloaded.
    overwrite
        Replace a family that is already there.
    """
    from fieldgen.datasets import _summary, build_food101, open_family
    from fieldgen.datasets.images._classes import describe
    from fieldgen.datasets.images._food101 import URL, FoodSpecification, read_lists

    given = _given(classes, train_classes=train_classes, size=size, images=images, seed=seed)
    if not dry_run:
        _summary.print_family(
            open_family(build_food101(source, out, spec=spec, overwrite=overwrite, **given))
        )
        return
    settings = FoodSpecification.resolve(spec, source=source, **given)
    if path := settings.path:
        _summary.print_facts(describe(settings.splits(list(read_lists(path)[0])), settings, channels=3))
    else:
        _summary.print_facts({"download": f"{settings.url or URL}, 5 GB", "MD5": settings.md5})


def _given(classes: str | None, **others: Any) -> dict[str, Any]:
    return {"classes": classes.split(",") if classes else None, **others}
