"""Score the `whitened` model before it has learnt anything, to show which scores need no network."""

from _claims import finished_run
from _results import ROOT, publish, study_parser
from _scores import score_tasks, trial_of
from default_model import GENERATORS, SCORES, USUAL

import fieldgen
from fieldgen.datasets import build_navier_stokes, open_family

CONTEXTS, SAMPLES = 5, 256


def main():
    study_parser(__doc__).parse_args()
    work = ROOT / "out" / "default_model"
    if not (work / "family.zarr").exists():
        build_navier_stokes(work / "family.zarr")
    family, settings = open_family(work / "family.zarr"), {"learning_rate": 1e-30, "drift": "off"}
    run = finished_run(family, work / "untrained", model="whitened", steps=1, settings=settings)
    # The network's output starts at zero, so one step gives the same samples as many.
    rows = score_tasks(
        fieldgen.load(run), family, family.split("test"), trial_of(USUAL, SAMPLES, CONTEXTS, steps=1)
    )
    means = rows.query("generator in @GENERATORS and score in @SCORES").pivot_table(
        "value", "generator", "score", sort=False
    )
    publish(
        "The default model, untrained",
        "The network keeps its first weights, so this is a Gaussian with the model's prior over spectra. "
        f"Each figure is a mean over the quick family's test tasks and {CONTEXTS} contexts of {USUAL} "
        f"fields, with {SAMPLES} samples a context. Compare [the trained model](default_model.md).",
        means.rename(index=GENERATORS | {"generated": "untrained model"}, columns=SCORES).reset_index(),
    )


if __name__ == "__main__":
    main()
