"""From nothing to an ensemble for one region, samples.nc, and a report on how faithful it is.

    python recipes/era5.py --season JJA         # Europe's 2 m temperature from WeatherBench2, with no account
    python recipes/era5.py rain.nc --season JJA # files of your own
    python recipes/era5.py --train              # train a model on other regions, in place of the shipped one
    python recipes/era5.py --spec datasets/era5.toml --minutes 600 --out out/era5-full

--spec, --tile, --model and --minutes imply --train.
"""

from _steps import SPECIFICATIONS, build_train_evaluate, common_flags, folder, run

import fieldgen
from fieldgen.datasets import open_family

CONTEXT_SIZE, MINUTES = 100, 5.0
EUROPE = (66, -15, 33, 30)
SMOKE_SAMPLING = ("-n", 8, "--steps", 2)


def flags(**given):
    return [f"--{name}={value}" for name, value in given.items() if value]


def with_the_shipped_model(options, out):
    """One `fieldgen sample`, after a download if no files were given."""
    samples, report, family = out / "samples.nc", out / "report", out / "region.zarr"
    if samples.exists() and report.exists():
        print(f"Keeping {samples} and {report}. For other settings, give another --out.")
        return samples
    if options.files:
        box = ["--box", *options.box] if options.box else []
        context = [*options.files, *flags(variable=options.variable), *box]
    else:
        if not family.exists():
            # One field a day, so that the daily cycle is not taken for weather.
            region = "region=" + ",".join(map(str, options.box or EUROPE))
            what = flags(variable=options.variable or "t2m", region=region, resolution=options.resolution)
            times = flags(start=options.start, end=options.end)
            run("build", "era5", *what, *times, "--step-hours=24", "--out", family)
        context = [family / "region"]
    choices = [*flags(season=options.season), *(SMOKE_SAMPLING if options.smoke else ())]
    run("sample", "--context", *context, *choices, "--out", samples, "--report", report, "--overwrite")
    return samples


def with_a_new_model(options, out):
    """Cut a family of regions, train on most of them, and sample one of the others."""
    spec, tile = options.spec, options.tile
    if spec is None:
        spec, tile = (None, tile or 16) if options.files else (SPECIFICATIONS / "era5_small.toml", tile)
    build = flags(spec=spec, variable=options.variable, tile=tile, season=options.season)
    build += ["--box", *options.box] if options.box else []
    options.minutes = options.minutes or MINUTES
    scoring = ("--context-size", CONTEXT_SIZE)
    trained, *_ = build_train_evaluate(["era5", *options.files, *build], out, options, scoring)

    samples = out / f"samples{trained.name.removeprefix('run')}.nc"
    if not samples.exists():
        unseen = open_family(out / "family.zarr").split("test")[0]
        context = unseen.context(min(CONTEXT_SIZE, len(unseen.pool)))
        count, steps = (8, 2) if options.smoke else (256, None)
        fieldgen.load(trained).save(context, samples, count, steps=steps)
    return samples


def main():
    parser = common_flags(__doc__)
    parser.set_defaults(minutes=None)
    parser.add_argument("files", nargs="*", help="ERA5 files to use in place of a download")
    parser.add_argument("--variable", help="needed if the files hold several")
    parser.add_argument("--season", help="month initials, such as JJA")
    parser.add_argument("--box", nargs=4, type=float, metavar=("NORTH", "WEST", "SOUTH", "EAST"))
    download = parser.add_argument_group("the download for the shipped model")
    download.add_argument("--start", default="2018")
    download.add_argument("--end", default="2019")
    download.add_argument("--resolution", type=float, default=1.5, help="5.625, 1.5 or 0.25")
    training = parser.add_argument_group("training")
    training.add_argument("--train", action="store_true", help="train a model on a family of regions")
    training.add_argument("--spec", help="the family's settings; without files, datasets/era5_small.toml")
    training.add_argument("--tile", type=int, help="a region's side in points; for files with no spec, 16")
    options = parser.parse_intermixed_args()
    trains = any((options.train, options.spec, options.tile, options.model, options.minutes))
    # Both ways write samples.nc and report, so by default each has its own folder.
    out = folder(options, "era5" if trains else "era5_region")
    print(f"The ensemble is {(with_a_new_model if trains else with_the_shipped_model)(options, out)}")


if __name__ == "__main__":
    raise SystemExit(main())
