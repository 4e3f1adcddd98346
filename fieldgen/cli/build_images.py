"""`fieldgen build quickdraw` and `fieldgen build food101`."""

from dataclasses import dataclass

from cyclopts import Parameter

from fieldgen.cli._building import DEFAULTS, Options, build_and_show


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Pictures:
    """Which pictures are taken.

    Parameters
    ----------
    classes
        The classes to choose from, with commas. By default all.
    train_classes
        How many classes are trained on. Up to 12 of the others are held out.
    size
        The side of a picture. By default 28 for QuickDraw and 128 for Food-101.
    images
        The most pictures of a class. By default 1000.
    seed
        Fixes which classes are trained on and which are held out.
    """

    classes: str | None = None
    train_classes: int | None = None
    size: int | None = None
    images: int | None = None
    seed: int | None = None


_USUAL = Pictures()


def quickdraw(
    source: str | None = None,
    *,
    strokes: bool | None = None,
    pictures: Pictures = _USUAL,
    options: Options = DEFAULTS,
) -> None:
    """Make a task of each class of Quick, Draw! drawings.

    Parameters
    ----------
    source
        A folder of .npy or .ndjson files, or a mirror's address. By default, the start of each of Google's
        files is downloaded.
    strokes
        Draw the strokes at the size asked for, and do not resample the 28×28 bitmaps.
    """
    from fieldgen.datasets import build_quickdraw, summary
    from fieldgen.datasets.sources.images.quickdraw import describe_quickdraw

    if options.dry_run:
        summary.print_facts(describe_quickdraw(source, spec=options.spec, strokes=strokes, **vars(pictures)))
    else:
        build_and_show(
            build_quickdraw, "quickdraw", options, source=source, strokes=strokes, **vars(pictures)
        )


def food101(source: str | None = None, *, pictures: Pictures = _USUAL, options: Options = DEFAULTS) -> None:
    """Make an RGB task of each dish of Food-101, whose photographs are for scientific fair use only.

    Parameters
    ----------
    source
        food-101.tar.gz, the folder that it unpacks to, or a mirror's address. By default 5 GB are downloaded.
    """
    from fieldgen.datasets import build_food101, summary
    from fieldgen.datasets.sources.images.food101 import describe_food101

    if options.dry_run:
        summary.print_facts(describe_food101(source, spec=options.spec, **vars(pictures)))
    else:
        build_and_show(build_food101, "food101", options, source=source, **vars(pictures))
