"""From nothing to a report: drawings of QuickDraw classes that the model has never seen.

    python recipes/quickdraw.py                 # downloads 6 MB
    python recipes/quickdraw.py FOLDER          # your copy of the .npy or .ndjson files
    python recipes/quickdraw.py --spec datasets/quickdraw_k100.toml --minutes 600 --out out/quickdraw-full

Other flags go to `fieldgen build quickdraw`.
"""

from _steps import SPECIFICATIONS, build_train_evaluate, common_flags, folder


def main():
    parser = common_flags(__doc__)
    parser.add_argument(
        "--spec", default=SPECIFICATIONS / "quickdraw_small.toml", help="the family's settings"
    )
    options, flags = parser.parse_known_args()
    build_train_evaluate(["quickdraw", *flags, "--spec", options.spec], folder(options, "quickdraw"), options)


if __name__ == "__main__":
    raise SystemExit(main())
