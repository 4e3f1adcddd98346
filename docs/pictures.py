"""Draw the manual's pictures, with the commands that its pages show.

    python docs/pictures.py --rain FILE --temperature FILE

The first file is the hourly ERA5 rain of Telangana that datasets/era5_benchmark.toml names. The second is any
of ERA5's temperature over the British Isles.
"""

import argparse
import contextlib
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from fieldgen.cli import main as command
from fieldgen.datasets import open_family, open_fields
from fieldgen.evaluation.baselines import iaaft
from fieldgen.evaluation.plots.rows import draw_rows
from fieldgen.reporting.showcase import showcase

DOCS = Path(__file__).resolve().parent
STEPS_SHOWN = slice(0, 16, 4)


def run(words: str) -> None:
    if status := command(shlex.split(words)):
        raise SystemExit(status)


def first_block(page: str, language: str) -> str:
    return re.search(rf"```{language}\n(.*?)```", (DOCS / page).read_text("utf-8"), re.DOTALL)[1]


def follow(page: str) -> None:
    """Run the commands that a page opens with."""
    path = f"PATH={shlex.quote(str(Path(sys.executable).parent))}:$PATH"
    subprocess.run(["sh", "-ec", f"{path}\n{first_block(page, 'sh')}"], check=True)


def unseen(_) -> dict[str, str]:
    showcase(Path("unseen.png"))
    return {"unseen": "unseen.png"}


def compared(_) -> dict[str, str]:
    task = "flow.zarr/viscosity_0.001"
    run("build navier_stokes --viscosities test=1e-3 --out flow.zarr")
    run(f"sample --context {task} -n 64 --out ours.nc")
    np.save("theirs.npy", iaaft(open_family("flow.zarr").tasks[0].context(32).values, 64, periodic=True))
    run(f"score ours.nc {task} --rival theirs.npy --context {task} --plot compared.png")
    return {"compared": "compared.png"}


def rain(options) -> dict[str, str]:
    run(f"sample --context {shlex.quote(str(options.rain))} -n 200 --out rain_new.nc --report report")
    return {"rain": "report/overview.png"}


def info(options) -> dict[str, str]:
    run(f"info {shlex.quote(str(options.temperature))} --plot info.png")
    return {"info": "info.png"}


def trained(_) -> dict[str, str]:
    run("demo --out demo")
    return {"trained": "demo/report/overview.png"}


def sequences(_) -> dict[str, str]:
    follow("sequences.md")
    given, new = (open_fields(path).values for path in ("moving.zarr/viscosity_0.01", "movies.nc"))
    rows = {
        f"Run {number + 1}": {
            "Given: every fourth step": given[64 * number :][STEPS_SHOWN],
            "New: every fourth step": new[32 * number :][STEPS_SHOWN],
        }
        for number in range(2)
    }
    draw_rows(rows, Path("sequences.png"))
    return {"sequences": "sequences.png"}


def reconstructions(_) -> dict[str, str]:
    subprocess.run([sys.executable, DOCS.parent / "recipes" / "reconstruct.py", "--out", "."], check=True)
    return {name: f"{name}/overview.png" for name in ("downscaled", "filled", "assimilated")}


def allen_cahn(_) -> dict[str, str]:
    Path("allen_cahn.py").write_text(first_block("extending.md", "python"), "utf-8")
    follow("extending.md")
    return {"allen_cahn": "allen_cahn.png"}


PICTURES = {
    each.__name__: each
    for each in (unseen, compared, rain, info, trained, sequences, reconstructions, allen_cahn)
}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    files = {"rain": "rain", "info": "temperature"}
    for flag in files.values():
        parser.add_argument(f"--{flag}", type=lambda path: Path(path).resolve())
    parser.add_argument("--only", nargs="+", choices=PICTURES, default=list(PICTURES))
    options = parser.parse_args()
    for name, flag in files.items():
        if name in options.only and not getattr(options, flag):
            parser.error(f"Give --{flag}, or leave the picture {name} out with --only.")
    for name in options.only:
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            for picture, made in PICTURES[name](options).items():
                shutil.copyfile(made, DOCS / f"{picture}.png")


if __name__ == "__main__":
    main()
