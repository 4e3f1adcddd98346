"""Draw the contact sheet of a built mixture, and print its number of tasks of each kind.

Run `python datasets/mixture_sheet.py out/mixture.zarr out/mixture.jpg`.
"""

import math
from collections import Counter, defaultdict
from pathlib import Path

import cyclopts
import numpy as np
from matplotlib.figure import Figure

from fieldgen.datasets import open_family

ACROSS, TASKS = 3, 6


def sheet(family: Path, out: Path) -> None:
    """Show the first field of the first task from each kind's first scenes, so that none is picked by eye."""
    scenes, counts, geography = defaultdict(dict), Counter(), Counter()
    for task in open_family(family).tasks:
        kind = task.parameters["kind"]
        scenes[kind].setdefault(task.parameters["scene"], task)
        counts[kind] += 1
        geography[task.parameters["geography"]] += 1
    splits = {kind: next(iter(own.values())).split for kind, own in scenes.items()}
    kinds = sorted(scenes, key=lambda kind: (splits[kind], kind.endswith("_twin"), -counts[kind]))
    rows = math.ceil(len(kinds) / ACROSS)
    figure = Figure(figsize=(4.2 * ACROSS, 0.88 * rows))
    for kind, block in zip(kinds, figure.subfigures(rows, ACROSS).flat, strict=False):
        tasks = list(scenes[kind].values())[:TASKS]
        block.text(0.02, 0.82, f"{kind}: {counts[kind]} {splits[kind]} tasks", fontsize=9)
        spacing = {"left": 0.02, "right": 0.98, "bottom": 0.02, "top": 0.77, "wspace": 0.03}
        panels = block.subplots(1, TASKS, gridspec_kw=spacing, subplot_kw={"xticks": [], "yticks": []})
        for task, panel in zip(tasks, panels, strict=False):
            field = task.pool_values()[0][0, 0]
            low, high = np.nanpercentile(field, [0.5, 99.5])
            panel.imshow(field, "RdBu_r", vmin=low, vmax=high, origin="lower")
            panel.set_facecolor("0.5")
    figure.savefig(out, dpi=75, pil_kwargs={"quality": 60, "optimize": True})
    print(f"Kinds: {dict(counts)}\nGeography: {dict(geography)}\nScenes: {sum(map(len, scenes.values()))}")


if __name__ == "__main__":
    cyclopts.run(sheet)
