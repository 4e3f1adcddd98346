"""Leave each region of the UK sample out in turn, and score it from 100 context fields.

The sample is ERA5's hourly 2 m temperature for March 2019: the file era5-2mt-2019-03-uk.grib of
github.com/pydata/xarray-data. Of its six 16×16 tiles, one is left out, the next one chooses the
weights, and the other four are trained on.
"""

import hashlib
import os
from functools import partial
from pathlib import Path

import cyclopts
import pandas as pd
from _claims import finished_run
from _results import ROOT, publish
from _scores import kept_table

import fieldgen
from fieldgen.datasets import build_era5, open_fields
from fieldgen.models.registry import DEFAULT_MODEL
from fieldgen.reporting import score_run

DATA = Path(os.environ.get("FIELDGEN_TEST_DATA", ROOT.parent / "shared" / "data"))
TILE, CONTEXT_SIZE, SAMPLES = 16, 100, 256
MOST_RATIO, MOST_EXTRA_COPIES = 1.25, 2.0
GENERATORS = {"generated": "Model", "floor": "True fields", "copy": "Copied context", "gaussian": "Gaussian"}
SCORES = {"melr": "MELR", "jsd": "JSD", "w2": "W2", "copy_rate": "Copy rate (%)"}


def fingerprint(*settings):
    """Changes with the settings and with the package's code, so that no stale result is ever reused."""
    code = b"".join(path.read_bytes() for path in sorted(Path(fieldgen.__file__).parent.rglob("*.py")))
    return hashlib.sha256(code + repr(settings).encode()).hexdigest()[:10]


def leave_out(file, region, validation, folder, training, scoring):
    """The scores of one region, from a model that has not seen it."""
    family = folder / "family.zarr"
    if not family.exists():
        splits = {"test": region, "validation": validation}
        build_era5(family, paths=file, tile=TILE, splits=splits, progress=False)
    run = finished_run(family, folder / "run", **training)
    score = partial(score_run, run, family, context_size=CONTEXT_SIZE, **scoring)
    return kept_table(folder / "scores.csv", score).query("scope == 'task'")


def targets(means):
    """The model against the copied context, and its copy rate against that of true held-out fields."""
    ratios = means.loc["generated"] / means.loc["copy"]
    extra = means.loc["generated", "copy_rate"] - means.loc["floor", "copy_rate"]
    rows = [
        ("MELR over the copied context's", ratios["melr"], MOST_RATIO),
        ("JSD over the copied context's", ratios["jsd"], MOST_RATIO),
        ("Copy rate less that of true fields, in points", extra, MOST_EXTRA_COPIES),
    ]
    table = pd.DataFrame(rows, columns=["Target", "Measured", "At most"])
    return table.assign(Met=(table["Measured"] <= table["At most"]).map({True: "yes", False: "no"}))


def labelled(table):
    table = table.rename(index=GENERATORS, columns=SCORES).reset_index()
    return table.rename(columns={"generator": "Generator", "task": "Region"})


def main(
    file: Path = DATA / "era5" / "uk_t2m_hourly_201903.grib",
    *,
    model: str = DEFAULT_MODEL,
    steps: int = 600,
    contexts: int = 4,
    seed: int = 0,
    out: Path = ROOT / "out" / "era5_regions",
    smoke: bool = False,
    save: bool = False,
):
    """Train one model for each region left out, and print the scores.

    Parameters
    ----------
    file
        The UK sample.
    model
        The model to train.
    steps
        Training steps for each region.
    contexts
        Random contexts for each region.
    seed
        Fixes the training, the contexts and the samples.
    out
        The folder for unfinished work.
    smoke
        One region and a few steps, with no table saved.
    save
        Replace the tracked results.
    """
    rows, columns = (size // TILE for size in open_fields(file).shape[-2:])
    regions = [f"r{row}c{column}" for row in range(rows) for column in range(columns)]
    pairs = list(zip(regions, regions[1:] + regions[:1], strict=True))
    training = {"model": model, "steps": steps, "seed": seed}
    scoring = {"samples": SAMPLES, "contexts": contexts, "seed": seed}
    if smoke:
        pairs, training["steps"] = pairs[:1], 2
        scoring |= {"samples": 8, "contexts": 1, "steps": 2}
    work = out / fingerprint(file.read_bytes(), training, scoring)
    scores = pd.concat(leave_out(file, *pair, work / pair[0], training, scoring) for pair in pairs)

    table = scores.pivot(index=["task", "generator"], columns="score", values="value")[list(SCORES)]
    table = table.reindex(list(GENERATORS), level="generator").assign(
        copy_rate=lambda t: 100 * t["copy_rate"]
    )
    means = table.groupby("generator", sort=False).agg(lambda values: values.mean(skipna=False))
    publish(
        "ERA5: each region of the UK left out in turn",
        f"Hourly 2 m temperature, March 2019, in {len(regions)} tiles of {TILE}×{TILE}. For each region, the "
        f"model `{model}` is trained for {training['steps']} steps on {len(regions) - 2} others and "
        f"validated on one more. Scores are means over {scoring['contexts']} contexts of {CONTEXT_SIZE} "
        f"fields, with {scoring['samples']} samples each, against references two days or more from the "
        "context. MELR is unweighted, W2 is in kelvin, and lower is better. The true fields are the floor: "
        "they come from the context's pool, and their copy rate is that of the references.",
        "## Mean over the regions",
        labelled(means),
        targets(means),
        "## By region",
        labelled(table),
        save=not smoke,
    )


if __name__ == "__main__":
    cyclopts.run(main)
