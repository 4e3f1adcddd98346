"""Show that the scores tell generators apart, on simulated turbulence and faulty imitations of it."""

import numpy as np
import pandas as pd
from _results import publish, study_parser
from scipy.ndimage import gaussian_filter

from fieldgen.evaluation import compare
from fieldgen.evaluation.baselines import iaaft
from fieldgen.solvers import NavierStokes2D, random_vorticity

MEANT_FOR = {
    "Offset": "jsd",
    "Negated": "texture_error",
    "IAAFT": "texture_error",
    "Shuffled channels": "cross_correlation_error",
    "Collage": "patch_copy_rate",
    "Copies": "copy_rate",
    "Shifted copies": "copy_rate",
    "Blends of two": "novelty",
    "Gaussian surrogates": "flux_error",
    "Blurred": "melr",
    "Stuck on 8 fields": "diversity",
}
HIGHER_IS_BETTER = ["diversity", "novelty"]
VISCOSITY, CONTEXT = 1e-2, 32


def imitations(fresh, context, random):
    """What each generator makes, given true fields that are in neither the reference nor the context."""

    def shifted(fields):
        return np.stack([np.roll(field, random.integers(field.shape), (0, 1)) for field in fields])

    def collage():
        tiles = shifted(context[random.choice(len(context), 4, replace=False)])[:, :16, :16]
        return np.block([list(tiles[:2]), list(tiles[2:])])

    copies = context[np.arange(len(fresh)) % len(context)]
    partners = context[(np.arange(len(fresh)) + random.integers(1, len(context), len(fresh))) % len(context)]
    phases = np.exp(1j * np.angle(np.fft.rfft2(random.standard_normal(fresh.shape))))
    stuck = shifted(fresh[np.arange(len(fresh)) % 8])
    return {
        "True fields": fresh,
        "Offset": fresh + fresh.std() / 2,
        "Negated": -fresh,
        "IAAFT": iaaft(fresh, len(fresh), periodic=True),
        "Shuffled channels": fresh,
        "Collage": np.stack([collage() for _ in fresh]),
        "Copies": copies,
        "Shifted copies": shifted(copies),
        "Blends of two": (copies + partners) / np.sqrt(2),
        "Gaussian surrogates": np.fft.irfft2(np.abs(np.fft.rfft2(fresh)) * phases),
        "Blurred": gaussian_filter(fresh, (0, 0.7, 0.7), mode="wrap"),
        "Stuck on 8 fields": stuck + 0.02 * fresh,
    }


def with_stream_function(vorticity, shuffled=False):
    """Two linked channels. Shuffled, each vorticity stands beside another field's stream function."""
    squares = np.fft.fftfreq(32)[:, None] ** 2 + np.fft.rfftfreq(32) ** 2
    stream = np.fft.irfft2(np.fft.rfft2(vorticity) / np.where(squares, squares, np.inf))
    return np.stack([vorticity, np.roll(stream, int(shuffled), axis=0)], axis=1)


def study(smoke):
    """Each generator's scores, flagged where the whole interval is worse than the floor's whole interval."""
    count, resamples = (48, 10) if smoke else (256, 30)
    initial = np.stack([random_vorticity(32, seed=seed) for seed in range(3 * count + CONTEXT)])
    truth = NavierStokes2D(VISCOSITY).solve(initial.astype(np.float32), time=3.0)
    fresh, reference, floor, context = np.split(truth, count * np.arange(1, 4))
    sets = imitations(fresh, context, np.random.default_rng(0))
    alone = compare(
        sets,
        reference,
        context,
        floor=floor,
        baselines=[],
        periodic=True,
        vorticity=True,
        resamples=resamples,
    )
    linked = compare(
        {name: with_stream_function(fields, name == "Shuffled channels") for name, fields in sets.items()},
        with_stream_function(reference),
        floor=with_stream_function(floor),
        scores=["cross_correlation_error"],
        periodic=True,
        resamples=resamples,
    ).sel(channel=0)
    rows = pd.concat([alone.to_dataframe(), linked.to_dataframe()]).set_index(["generator", "score"])
    tables = {}
    for name in sets:
        own, true = rows.loc[name], rows.loc["floor"]
        worse = (own["high"] < true["low"]).where(own.index.isin(HIGHER_IS_BETTER), own["low"] > true["high"])
        tables[name] = own.assign(flagged=worse, floor=true["value"])
    return pd.concat(tables, names=["fields"]).reset_index()


if __name__ == "__main__":
    parser = study_parser(__doc__)
    parser.add_argument("--smoke", action="store_true")
    smoke = parser.parse_args().smoke
    table = study(smoke).set_index("score")
    table["cell"] = [
        f"**{v:.3g}**" if bad else f"{v:.3g}" for v, bad in table[["value", "flagged"]].to_numpy()
    ]
    cells = {name: rows["cell"] for name, rows in table.groupby("fields", sort=False)}
    publish(
        "The scores tell generators apart",
        f"Decaying turbulence at 32 × 32 and viscosity {VISCOSITY}: 256 fields from each generator against "
        f"256 true ones, with a context of {CONTEXT}. **Bold** marks a score whose whole 95% interval is "
        "worse than the floor's. Diversity and novelty should be near 1; for the rest, lower is better.",
        pd.DataFrame({"Floor": table.query("fields == 'True fields'")["floor"], **cells}).reset_index(),
        "The score meant for each: " + "; ".join(f"{k}, `{v}`" for k, v in MEANT_FOR.items()) + ". "
        "The offset is half a standard deviation. The cross-correlation is with the stream function, as a "
        "second channel. A collage has quarters of four context fields. The stuck generator shifts its "
        "fields at random and adds 2% noise.",
        save=not smoke,
    )
