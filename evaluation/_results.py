"""Write a script's current results as Markdown, with the command and the hardware that gave them.

They go to out/results, which git ignores. Only --save replaces the tracked ones beside the script.
"""

import argparse
import os
import platform
import re
import shlex
import sys
from pathlib import Path

import pandas as pd

ROOT = Path(__file__).resolve().parents[1]


def study_parser(description: str) -> argparse.ArgumentParser:
    """A parser with the flag that every study has."""
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter, allow_abbrev=False
    )
    parser.add_argument("--save", action="store_true", help="replace the tracked results")
    return parser


def results_folder() -> Path:
    """Where the running script's tables and pictures go."""
    folder = (Path(sys.argv[0]).resolve().parent if "--save" in sys.argv else ROOT / "out") / "results"
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def hardware() -> str:
    """The processor, and how many of its cores this process may use."""
    info = Path("/proc/cpuinfo")
    found = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    text = f"{found[1] if found else platform.processor()}, {cores} core{'s' * (cores != 1)}"
    torch = sys.modules.get("torch")
    return f"{text}, {torch.cuda.get_device_name()}" if torch and torch.cuda.is_available() else text


def peak_kibibytes() -> int:
    """Of this process, on Linux. `getrusage` would give its parent's peak, if that is higher."""
    return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def markdown(table: pd.DataFrame) -> str:
    """A table, without its index. Numbers get three significant figures."""

    def cell(value: object) -> str:
        if not isinstance(value, float):
            return str(value)
        return "" if pd.isna(value) else f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3g}"

    rows = [table.columns, ["---"] * table.shape[1], *table.itertuples(index=False)]
    return "\n".join(f"| {' | '.join(map(cell, row))} |" for row in rows)


def publish(title: str, *parts: str | pd.DataFrame, name: str | None = None, save: bool = True) -> None:
    """Print paragraphs and tables, and write them down unless `save` is false, as for a smoke run."""
    script = Path(sys.argv[0]).resolve()
    command = shlex.join(["python", script.relative_to(ROOT).as_posix(), *sys.argv[1:]])
    blocks = [part if isinstance(part, str) else markdown(part) for part in parts]
    text = "\n\n".join([f"# {title}", f"`{command}` on {hardware()}.", *blocks]) + "\n"
    print(text)
    if save:
        path = results_folder() / f"{name or script.stem}.md"
        path.write_text(text, encoding="utf-8")
        print(f"Wrote {path}")
