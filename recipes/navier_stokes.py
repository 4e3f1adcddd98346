"""From nothing to a report: simulate turbulence, train on it, and score the unseen viscosities.

    python recipes/navier_stokes.py
    python recipes/navier_stokes.py --model whitened --model icl
    python recipes/navier_stokes.py --preset kolmogorov --minutes 600
    python recipes/navier_stokes.py --viscosities train=2e-3,8e-3,3e-2 test=4e-3 --out out/sweep

Other flags go to `fieldgen build navier_stokes`.
"""

from _steps import build_train_evaluate, common_flags, folder

SMOKE = "--resolution 16 --viscosities train=0.02,0.05 test=0.03 --pool 16 --reference 16"


def main():
    parser = common_flags(__doc__, minutes=9.0)
    parser.add_argument("--preset", help="quick (the default), paper, kolmogorov or fno")
    options, flags = parser.parse_known_args()
    if options.smoke and not flags:
        flags = SMOKE.split()
    if options.preset:
        flags += ["--preset", options.preset]
    out = folder(options, f"navier_stokes_{options.preset or 'quick'}")
    build_train_evaluate(["navier_stokes", *flags], out, options, scoring=())


if __name__ == "__main__":
    raise SystemExit(main())
