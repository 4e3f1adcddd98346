"""Score the shipped model on kinds of field that it was not trained on, beside baselines.

Samples are kept in --work, so a repeated command goes on where it stopped. --scattering adds a rival,
and needs the `bench` extra.
"""

import hashlib
import os
import warnings
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd
from _ablations import ABLATIONS
from _results import ROOT, publish, results_folder, study_parser
from _unmatched import denoising_loss, told_apart
from _unseen import CONTEXTS, KINDS, cases, foreign_flow

import fieldgen
from fieldgen.evaluation import copy_rate, enstrophy_flux, flux_error, melr, patch_copy_rate, texture_error
from fieldgen.evaluation.baselines import iaaft
from fieldgen.evaluation.plots.rows import draw_rows
from fieldgen.models import load_model
from fieldgen.models.run_folder import find_run

SAMPLES, TUNING_STEPS, FEW_STEPS = 16, 300, 4
MODEL, TUNED, FAST = "fieldgen", f"fieldgen, --tune {TUNING_STEPS}", f"fieldgen, --steps {FEW_STEPS}"
FLOOR, COPIED, IAAFT, SCATTERING = (
    "True fields (the floor)",
    "The context, copied",
    "IAAFT",
    "Scattering (pywph)",
)
AFRESH = f"Its network from nothing, {TUNING_STEPS} steps"
MEAN = "Geometric mean"


class Study:
    def __init__(self, run: str, work: Path):
        self.run, self.work = run, work
        self.weights = hashlib.sha256(find_run(run).weights.read_bytes()).hexdigest()[:8]
        self.cases = cache(partial(cases, work))
        self.baselines = {
            FLOOR: lambda case: case.others[:SAMPLES],
            COPIED: lambda case: np.resize(case.context, (SAMPLES, *case.context.shape[1:])),
            IAAFT: lambda case: iaaft(case.context, SAMPLES, seed=case.seed, periodic=True),
            SCATTERING: scattering,
        }
        self.models = {
            MODEL: self.sample,
            FAST: partial(self.sample, steps=FEW_STEPS),
            TUNED: partial(self.sample, tune=TUNING_STEPS),
            AFRESH: partial(self.sample, tune=TUNING_STEPS, from_nothing=True),
        }
        self.variants = {
            "−ω": lambda case: self.sample(replace(case, context=-case.context)),
            "Gaussian": lambda case: self.sample(replace(case, context=with_random_phases(case))),
            **{name: partial(self.sample_within, change) for name, change in ABLATIONS.items()},
        }

    def sample(self, case, **choices):
        return (
            fieldgen.load(self.run).sample(case.context, SAMPLES, case.seed, periodic=True, **choices).values
        )

    def sample_within(self, change, case):
        with change():
            return self.sample(case)

    def kept(self, method, case):
        """A method's samples for a case."""
        owner = "baselines" if method in self.baselines else self.weights
        path = self.work / owner / f"{method}, {case.name}.npy"
        if not path.exists():
            samples = (self.baselines | self.models | self.variants)[method](case)
            path.parent.mkdir(exist_ok=True)
            np.save(path, samples)
        return np.load(path)

    def scores(self, method, chosen, score):
        return np.array([score(self.kept(method, case), case) for case in chosen], float)

    def textures(self, method, size=8, contexts=CONTEXTS, side=32, kinds=KINDS):
        errors = {
            kind: self.scores(method, self.cases(kind, size, side)[:contexts], texture) for kind in kinds
        }
        means = {kind: values.mean() for kind, values in errors.items()}
        return means | {MEAN: np.exp(np.log(list(means.values())).mean())}


def scattering(case):
    from _scattering import scattering_synthesis

    return scattering_synthesis(case.context, SAMPLES, case.seed)


def with_random_phases(case):
    fields = case.context
    turns = np.fft.rfft2(np.random.default_rng(case.seed).standard_normal(fields.shape))
    return np.fft.irfft2(np.fft.rfft2(fields) * turns / np.abs(turns), fields.shape[1:])


def texture(samples, case):
    return texture_error(samples, case.reference, periodic=True)


def flux(samples, case):
    return flux_error(samples, case.reference, periodic=True)


def flux_share(samples, case):
    """The samples' flux along the true flow's, as a share of it."""
    own, true = (enstrophy_flux(fields, periodic=True).values for fields in (samples, case.reference))
    return own @ true / (true @ true)


def main_table(study, methods):
    every, rows = [case for kind in KINDS for case in study.cases(kind)], {}
    for method in methods:
        rows[method] = study.textures(method) | {
            "Flux error": study.scores(method, study.cases(KINDS[0]), flux).mean(),
            "Copies (%)": 100
            * study.scores(method, every, lambda s, c: copy_rate(s, c.context, periodic=True)).mean(),
            "Copied patches (%)": 100
            * study.scores(method, every, lambda s, c: patch_copy_rate(s, c.context, periodic=True)).mean(),
        }
    return pd.DataFrame(rows).T


def twin_table(study):
    rows = {}
    for name, method in {"ω": MODEL, "−ω": "−ω", "Gaussian": "Gaussian", "(True fields)": FLOOR}.items():
        shares = study.scores(method, study.cases(KINDS[0]), flux_share)
        rows[name] = {"Mean": shares.mean(), "Least": shares.min(), "Greatest": shares.max()}
    return pd.DataFrame(rows).T


def larger_table(study, data):
    scores = {
        "Weighted MELR": lambda samples, case: melr(samples, case.reference, weighted=True, periodic=True),
        "Flux error": flux,
        "Texture error": texture,
    }
    groups = [
        (f"{method}, {side}²", method, study.cases(KINDS[0], 20, side))
        for side in (64, 128)
        for method in (MODEL, FAST, FLOOR, COPIED, IAAFT)
    ]
    if data:
        groups += [(f"{method}, py2d", method, [foreign_flow(data)]) for method in (MODEL, COPIED, IAAFT)]
    rows = {
        title: {name: study.scores(method, chosen, score).mean() for name, score in scores.items()}
        for title, method, chosen in groups
    }
    return pd.DataFrame(rows).T


def ablation_table(study):
    """From the first two contexts of each kind, which is one for each test task."""
    variants = {"The whole model": (MODEL, 8), **{name: (name, 8) for name in ABLATIONS}}
    variants |= {f"From {size} fields": (MODEL, size) for size in (2, 32)}
    rows = {
        name: study.textures(method, size, 2)
        | {
            "Flux, as a share of the true": study.scores(
                method, study.cases(KINDS[0], size)[:2], flux_share
            ).mean()
        }
        for name, (method, size) in variants.items()
    }
    return pd.DataFrame(rows).T


def objects_table(study):
    """Tuning is slow, so it has only the first context of each kind, beside the model on that one."""
    variants = {method: (method, CONTEXTS) for method in (MODEL, FLOOR, COPIED, IAAFT)}
    variants |= {f"{method}, first context": (method, 1) for method in (MODEL, TUNED, AFRESH)}
    rows = {
        name: study.textures(method, 8, count, 64, KINDS[1:]) for name, (method, count) in variants.items()
    }
    return pd.DataFrame(rows).T


def unmatched_table(study):
    groups = [(kind, 8, 32) for kind in KINDS] + [(kind, 8, 64) for kind in KINDS[1:]]
    model, rows = load_model(study.run), {}
    for kind, size, side in [*groups, (KINDS[0], 20, 64), (KINDS[0], 20, 128)]:
        chosen = study.cases(kind, size, side)
        rows[f"{kind}, {side}²"] = {
            "Denoising loss": np.mean([denoising_loss(model, one) for one in chosen[:2]])
        } | {
            f"Told apart (%): {method}": told_apart([study.kept(method, one) for one in chosen], chosen)
            for method in (MODEL, IAAFT)
        }
    return pd.DataFrame(rows).T


def picture(study):
    rows = {}
    for kind in KINDS:
        case = study.cases(kind, *((20, 128) if kind == KINDS[0] else (8, 64)))[0]
        rows[kind] = {"Context": case.context[:2]}
        rows[kind] |= {name: study.kept(name, case)[:2] for name in (MODEL, IAAFT)}
    draw_rows(rows, results_folder() / "shipped_model.png")


def main():
    parser = study_parser(__doc__)
    parser.add_argument("--run", default="shipped")
    parser.add_argument("--work", type=Path, default=ROOT / "out" / "shipped_model")
    parser.add_argument(
        "--data", type=Path, default=os.environ.get("FIELDGEN_TEST_DATA"), help="has records/"
    )
    parser.add_argument("--scattering", action="store_true", help="also score scattering synthesis")
    arguments = parser.parse_args()
    arguments.work.mkdir(parents=True, exist_ok=True)
    warnings.filterwarnings("ignore", "The model does not serve")
    study = Study(arguments.run, arguments.work)
    methods = [MODEL, FAST, FLOOR, COPIED, IAAFT, *[SCATTERING] * arguments.scattering]
    makers = (
        partial(main_table, methods=methods),
        twin_table,
        partial(larger_table, data=arguments.data),
        objects_table,
        unmatched_table,
        ablation_table,
    )
    main, twins, larger, objects, unmatched, ablations = (
        make(study).reset_index(names="") for make in makers
    )
    picture(study)
    publish(
        "The shipped model on unseen kinds",
        f"Each figure is a mean over {CONTEXTS} contexts from two test tasks of each kind. Every method "
        f"makes {SAMPLES} samples a context, which are scored against 128 true fields. The three patterns "
        "are kinds that the model was not trained on. Turbulence is a kind that it was trained on, with "
        "other parameters.",
        "The weights and settings were chosen on validation tasks. But these tests have been seen for an "
        "earlier model, and its faults shaped this one, so they are not wholly blind.",
        "![Two fields of each kind from each method](shipped_model.png)",
        "## Texture error at 32×32, from 8 fields",
        main,
        "## The twin test",
        "The context is turbulence ω, its negative, or a Gaussian with its spectrum. Each figure is the "
        "samples' enstrophy flux as a share of the true flow's. A model that reads only the spectrum gives "
        "one answer for all three. Each context is turned one way up before the network sees it, so that −ω "
        "gives the opposite of ω holds by construction.",
        twins,
        "## Turbulence on larger grids, from 20 fields",
        larger,
        "The sampler holds the spectrum near the context's, so MELR says little about the network. py2d is "
        "another solver's flow at 256², with one context of 8 fields and 12 as its reference.",
        "## Texture error at 64×64, with twice the cells to a feature, from 8 fields",
        objects,
        "## Two judges that the sampler cannot match",
        "The pilot holds some [correlations](../../docs/model.md#the-pilot) that bear on flux and "
        "texture. It has no part in the denoising loss, which is taken on held-out fields from two contexts, "
        "and is 1 for the context's Gaussian. Nor does it know of the classifier, a small convolutional "
        "network that is shown sharpened crops of 16×16. At 50% that cannot tell samples from true fields, "
        "and where it cannot tell IAAFT's either, its figure is no evidence.",
        unmatched,
        "## Ablations",
        "Texture error at 32×32, from the first two contexts of each kind. Parts are taken away in sampling "
        "only, without training again.",
        ablations,
    )


if __name__ == "__main__":
    main()
