"""Score the shipped model on regions that it has never seen, from 8, 32 and 100 fields.

datasets/era5_benchmark.toml fixes the regions and describes their files. Those found under --data are
scored. Finished work is kept in --work, apart for each set of weights. Delete it when the code changes.
"""

import hashlib
import os
import warnings
from functools import cache, partial
from pathlib import Path
from time import process_time

import numpy as np
import pandas as pd
from _climate_cases import BENCHMARK, regions
from _climate_pictures import draw_fields, draw_sizes
from _climate_scores import MODEL, TUNED, baselines, score
from _climate_tables import JUDGED_SIZE, by_region, by_size, headlines, in_full
from _results import ROOT, publish, results_folder, study_parser
from _scores import kept_table

import fieldgen
from fieldgen.models.run_folder import find_run

SIZES, SAMPLES, TUNING_STEPS = (JUDGED_SIZE, 8, 100), 64, 100


class Study:
    def __init__(self, run, work, samples, tuning_steps, steps):
        self.run, self.samples, self.tuning_steps, self.steps = run, samples, tuning_steps, steps
        self.weights = hashlib.sha256(find_run(run).weights.read_bytes()).hexdigest()[:8]
        self.work = work / f"{samples} samples"
        self.baselines = cache(partial(baselines, count=samples))

    def path(self, region, size, method, suffix):
        steps = self.tuning_steps if method == TUNED else 0
        folder = self.work / (f"{self.weights}, tuned for {steps} steps" if method else "baselines")
        folder.mkdir(parents=True, exist_ok=True)
        return folder / f"{region.name}-{size}{suffix}"

    def fields(self, region, size, method):
        """The samples by generator: those of MODEL or TUNED, or for None those of every baseline."""
        if method is None:
            return self.baselines(region, size)
        if not (path := self.path(region, size, method, ".npy")).exists():
            options = {"tune": self.tuning_steps if method == TUNED else 0, "steps": self.steps}
            started = process_time()
            drawn = fieldgen.load(self.run).sample(region.context(size), self.samples, region.seed, **options)
            print(f"{region.name}, {size} fields, {method}: {process_time() - started:.0f} s", flush=True)
            np.save(unfinished := path.with_suffix(".partial.npy"), drawn.values)
            unfinished.replace(path)
        return {method: np.load(path)}

    def scores(self, region, size, method):
        path = self.path(region, size, method, ".csv")
        return kept_table(path, lambda: score(region, size, self.fields(region, size, method)))


def jobs(found, sizes, tunes):
    """Only the regions of rain and wind are also sampled by the tuned model."""
    rough = [region for region in found if tunes and {"tp", "u10"} & set(region.variables)]
    untuned = [(region, size, method) for size in sizes for region in found for method in (None, MODEL)]
    return untuned + [(region, JUDGED_SIZE, TUNED) for region in rough]


def main():
    parser = study_parser(__doc__)
    parser.add_argument("--data", type=Path, default=os.environ.get("FIELDGEN_TEST_DATA"), help="the records")
    parser.add_argument("--run", default="shipped")
    parser.add_argument("--work", type=Path, default=ROOT / "out" / "era5_regions")
    parser.add_argument("--tune", type=int, default=TUNING_STEPS, help="steps, or 0 for no tuned model")
    parser.add_argument("--sizes", type=int, nargs="*", default=SIZES[1:], help="of contexts, beside 32")
    parser.add_argument("--validation", action="store_true", help="score the regions that choose settings")
    parser.add_argument("--smoke", action="store_true", help="take a few steps, and write no table")
    options = parser.parse_args()
    if not options.data or not (found := regions(options.data, options.validation)):
        parser.error("no record was found. Give --data a folder with files of datasets/era5_benchmark.toml.")
    warnings.filterwarnings("ignore", "The model does not serve")
    settings = (8, 1, 1) if options.smoke else (SAMPLES, options.tune, None)
    sizes = [JUDGED_SIZE, *([] if options.smoke else options.sizes)]
    study = Study(options.run, options.work, *settings)
    scores = pd.concat(study.scores(*job) for job in jobs(found, sizes, options.tune))
    name = "era5_regions" + "_validation" * options.validation
    if not options.smoke:
        draw_fields(study, found, results_folder() / f"{name}.png")
        draw_sizes(scores, results_folder() / f"{name}_sizes.png")
    publish(
        "The shipped model on unseen regions",
        f"{len(found)} regions, none of which shares a cell with training. "
        f"ERA5's contexts are random fields of any month before {BENCHMARK['first_reference_year']}, and its "
        "references are up to 256 fields from that year on. The North Sea's wind and Telangana's rain are "
        "unseen kinds, whose references are held-out blocks of days. Each region has one context of each "
        f"size, and each generator makes {study.samples} samples. Figures are means over regions. "
        + f"The tuned model has `--tune {study.tuning_steps}`. " * bool(study.tuning_steps)
        + f"The weights are {study.weights}.",
        "An aided baseline stands in the model's place in the sampler, so it gets the same cycle, trend, "
        "quantile map and bounds. The best baseline is whichever of the Gaussian, the Gaussian copula and "
        "IAAFT, plain or aided, has the lowest mean of the score in question. The floor is true fields from "
        "the context's years, so it too pays for any change of climate.",
        "Settings were chosen on other regions. But the scores are not wholly blind: they were seen for an "
        "earlier model, and its faults shaped this one.",
        f"![The first fields of each generator]({name}.png)",
        f"## From {JUDGED_SIZE} fields",
        "In brackets is what true fields score by the same measure.",
        headlines(scores),
        "† The sampler holds the spectrum near the context's, and maps rain onto the context's values. So "
        "these say little about the network.",
        "## By the size of the context",
        f"![Four scores against the size of the context]({name}_sizes.png)",
        "Texture error:",
        by_size(scores),
        f"## Texture error by region, from {JUDGED_SIZE} fields",
        by_region(scores),
        f"## Every score, from {JUDGED_SIZE} fields",
        in_full(scores),
        name=name,
        save=not options.smoke,
    )


if __name__ == "__main__":
    raise SystemExit(main())
