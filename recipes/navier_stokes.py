"""From nothing to a report: simulate turbulence, train on it, and score the unseen viscosities.

Repeat the command after an interruption: finished parts are kept. Use a new --out for another family.
"""

import argparse
from pathlib import Path

from fieldgen.datasets import build_navier_stokes
from fieldgen.reporting import evaluate, summary
from fieldgen.training import train

SMOKE = {
    "resolution": 16,
    "splits": {
        "train": {"viscosities": [0.02, 0.05], "pool": 16, "reference": 0},
        "test": {"viscosities": [0.03], "pool": 32, "reference": 16},
    },
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--preset", default="quick", help="quick, paper, kolmogorov or fno")
    parser.add_argument("--minutes", type=float, default=9.0, help="how long to train")
    parser.add_argument("--out", type=Path, help="by default, out/navier_stokes_PRESET")
    parser.add_argument("--smoke", action="store_true", help="a tiny run, to check the installation")
    options = parser.parse_args()
    out = options.out or Path(f"out/navier_stokes_{options.preset}{'_smoke' * options.smoke}")
    family, run, report = out / "family.zarr", out / "run", out / "report"

    if not family.exists():
        build_navier_stokes(family, preset=options.preset, spec=SMOKE if options.smoke else None)
    if not (run / "weights.safetensors").exists():
        train(family, run, **({"steps": 2} if options.smoke else {"minutes": options.minutes}))
    if not report.exists():
        sizes = {"context_size": 8, "samples": 16, "steps": 2} if options.smoke else {}
        print(summary(evaluate(run, family, report, **sizes)))
    print(f"Open {report / 'report.html'}")


if __name__ == "__main__":
    main()
