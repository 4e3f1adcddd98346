"""From nothing to a report: ERA5's 2 m temperature, for regions that the model has never seen.

    python recipes/era5.py                      # two years from WeatherBench2, with no account
    python recipes/era5.py uk_t2m.grib          # files of your own
    python recipes/era5.py --spec datasets/era5.toml --minutes 600 --out out/era5-full

It also writes samples.nc, an ensemble for one of those regions.
"""

from _steps import SPECIFICATIONS, build_train_evaluate, common_flags, folder

import fieldgen
from fieldgen.datasets import open_family

CONTEXT_SIZE = 100


def main():
    parser = common_flags(__doc__)
    parser.add_argument("files", nargs="*", help="ERA5 files to use in place of a download")
    parser.add_argument("--spec", help="the family's settings; without files, datasets/era5_small.toml")
    parser.add_argument("--variable", help="needed if the files hold several")
    parser.add_argument("--tile", type=int, help="a region's side in grid points; for files with no spec, 16")
    options = parser.parse_intermixed_args()
    spec, tile, out = options.spec, options.tile, folder(options, "era5")
    if spec is None:
        spec, tile = (None, tile or 16) if options.files else (SPECIFICATIONS / "era5_small.toml", tile)
    given = {"--spec": spec, "--variable": options.variable, "--tile": tile}
    flags = [f"{flag}={value}" for flag, value in given.items() if value]
    scoring = ("--context-size", CONTEXT_SIZE)
    run, *_ = build_train_evaluate(["era5", *options.files, *flags], out, options, scoring)

    samples = out / f"samples{run.name.removeprefix('run')}.nc"
    if not samples.exists():
        unseen = open_family(out / "family.zarr").split("test")[0]
        context = unseen.context(min(CONTEXT_SIZE, len(unseen.pool)))
        count, steps = (8, 2) if options.smoke else (256, None)
        fieldgen.load(run).save(context, samples, count, steps=steps)
    print(f"The ensemble is {samples}")


if __name__ == "__main__":
    raise SystemExit(main())
