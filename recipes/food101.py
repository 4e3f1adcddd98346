"""From nothing to a report: pictures of Food-101 dishes that the model has never seen.

    python recipes/food101.py                   # downloads 5 GB, for scientific fair use only
    python recipes/food101.py food-101.tar.gz   # your copy, packed or not
    python recipes/food101.py --spec datasets/food101_k100.toml --minutes 600 --out out/food101-full

Other flags go to `fieldgen build food101`.
"""

from _steps import SPECIFICATIONS, build_train_evaluate, common_flags, folder


def main():
    parser = common_flags(__doc__)
    parser.add_argument("--spec", default=SPECIFICATIONS / "food101_small.toml", help="the family's settings")
    options, flags = parser.parse_known_args()
    build_train_evaluate(["food101", *flags, "--spec", options.spec], folder(options, "food101"), options)


if __name__ == "__main__":
    raise SystemExit(main())
