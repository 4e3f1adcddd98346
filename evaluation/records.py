"""Score reconstructions of real records beside the usual method for each job.

--data holds records/, with SAFRAN, CHIRPS with PERSIANN, cloudy Landsat images and py2d's turbulence.
"""

import os
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr
from _results import ROOT, publish, study_parser
from scipy import linalg, optimize, stats
from scipy.spatial.distance import cdist

import fieldgen
from fieldgen.evaluation import crps, ensemble_mean_error, spread_over_error
from fieldgen.sampling.reconstruction import Reconstructor

SIZES = {False: (16, 4, 2), True: (128, 16, 8)}
"""Cases of a record, members, and lone fields of a kind: by default, and with --full."""
WARMING, WETTING, LAST_PAST_YEAR, FITTED_POINTS = 3.0, 1.25, 2018, 600
MATERN = (lambda r: np.exp(-r), lambda r: (1 + r) * np.exp(-r), lambda r: (1 + r + r * r / 3) * np.exp(-r))


def scores(members, truth):
    """CRPS, the error of the mean of endless members, and the spread over the error."""
    error, count = ensemble_mean_error(members, truth), members.shape[1]
    if count == 1:
        return np.array([crps(members, truth), error, np.nan])
    ratio = spread_over_error(members, truth)
    return np.array([crps(members, truth), error * np.sqrt(1 - ratio**2 / (count + 1)), ratio])


def row(record, baseline, own, kriged, theirs):
    found = {"Record": record, "Baseline": baseline}
    for at, name in enumerate(("CRPS", "RMSE")):
        found |= {name: own[at], f"{name} over the baseline's": own[at] / theirs[at]}
        found[f"{name} over kriging's"] = own[at] / kriged[at]
    print(record, own, kriged, theirs, flush=True)
    return found | {"Spread over error": own[2], "Kriging's": kriged[2]}


def judged(trial):
    return [
        scores(one.values, trial.truth.values) for name, one in trial.ensembles.items() if name != "context"
    ]


def trial_row(record, baseline, trial):
    *ours, theirs = judged(trial)
    return row(record, baseline, ours[0], ours[-1], theirs)


def climate_models(folder):
    """For each record: the context, the truth, the model on their days, and that model with a change."""
    both = xr.load_dataset(folder / "chirps_persiann_daily.nc")
    rain = both["chirps"].isel({both["chirps"].dims[-1]: slice(-36, None)})
    model = both["persiann"].sel({rain.dims[-1]: rain[rain.dims[-1]]}).rename("chirps")
    model, is_past = model.coarsen(dict.fromkeys(rain.dims[1:], 4)).mean(), (rain["time.day"] <= 15).values
    future = model[~is_past]
    yield "Rain, PERSIANN for CHIRPS", rain[is_past], rain[~is_past], model[is_past], future, future * WETTING
    heat = xr.load_dataset(folder / "safran_provence_daily.nc")["tasmax"][:, 1:, 1:].reset_coords(drop=True)
    heat = heat.drop_vars(heat.dims[1:], errors="ignore").drop_encoding()
    model = heat.coarsen(dict.fromkeys(heat.dims[1:], 3)).mean()
    model = 271 + 1.15 * model + 3 * np.sin(2 * np.pi * heat["time.dayofyear"] / 365)
    model, is_past = (
        model.rename("tasmax").assign_attrs(units="K"),
        (heat["time.year"] <= LAST_PAST_YEAR).values,
    )
    future = model[~is_past]
    yield "Temperature, SAFRAN", heat[is_past], heat[~is_past], model[is_past], future, future + WARMING


def kept_change(record, reader, context, past, changed, method):
    """The change in the fine cells over the model's own, for the mean and the 95th percentile."""
    changed = changed.assign_attrs(past.attrs)
    members = reader.given(changed, 1, historical=past, method=method, progress=True).compute()[:, 0]
    found = {"Record": record}
    for name, statistic in {
        "Mean †": np.mean,
        "95th percentile": lambda *a: np.quantile(a[0], 0.95, 0),
    }.items():
        new, old, later, earlier = (
            np.nanmean(statistic(one.values, 0)) for one in (members, context, changed, past)
        )
        is_rain = record.startswith("Rain")
        ours, theirs = (new / old - 1, later / earlier - 1) if is_rain else (new - old, later - earlier)
        found |= {name: ours, f"{name}, in the model": theirs}
    return found


def matern_scores(observed, truth):
    """Those of kriging with the Matérn covariance, mean and nugget that are likeliest for the seen cells."""
    seen, random = ~np.isnan(observed), np.random.default_rng(0)
    places, values = np.argwhere(seen), observed[seen] - observed[seen].mean()
    # Points near some centres show the short distances, which matter most.
    some = cdist(places, random.choice(places, 6)).min(1).argsort()[:FITTED_POINTS]

    def solved(kernel, logs, which):
        covariance = kernel(cdist(places[which], places[which]) / np.exp(logs[0]))
        factor = linalg.cho_factor(covariance + (np.exp(logs[1]) + 1e-9) * np.eye(len(covariance)))
        weights = linalg.cho_solve(factor, values[which])
        return factor, weights, weights @ values[which] / len(weights)

    def cost(logs, kernel):
        factor, _, variance = solved(kernel, logs, some)
        return np.log(variance) + 2 * np.log(factor[0].diagonal()).mean()

    search = {"method": "Nelder-Mead", "options": {"xatol": 0.1, "fatol": 1e-3}}
    fits = [(optimize.minimize(cost, [1.5, -4], (kernel,), **search), kernel) for kernel in MATERN]
    best, kernel = min(fits, key=lambda fit: fit[0].fun)
    factor, weights, variance = solved(kernel, best.x, slice(None))
    cross = kernel(cdist(places, np.argwhere(~seen)) / np.exp(best.x[0]))
    spread = np.sqrt(variance * (1 + np.exp(best.x[1]) - (cross * linalg.cho_solve(factor, cross)).sum(0)))
    error = truth[~seen] - observed[seen].mean() - weights @ cross
    z, rmse = error / spread, np.sqrt(np.mean(error**2))
    miss = spread * (z * (2 * stats.norm.cdf(z) - 1) + 2 * stats.norm.pdf(z) - np.pi**-0.5)
    return np.array([miss.mean(), rmse, np.nan])


def lone_fields(generator, name, fields, clouds, members, method):
    """Each field is scored in units of Matérn kriging's scores. Large ones get a mosaic of clouds."""
    found, random = [], np.random.default_rng(1)
    for field in fields:
        tiles = len(field) // clouds.shape[-1]
        gaps = np.block([[random.choice(clouds) for _ in range(tiles)] for _ in range(tiles)])
        observed, hidden = np.where(gaps, np.nan, field), np.where(gaps, field, np.nan)
        units = np.nan_to_num(matern_scores(observed, field), nan=1)
        drawn = {
            one: generator.reconstruct(observed, None, members, periodic=False, method=one)
            for one in {method, "kriging"}
        }
        found.append([scores(drawn[one].values, hidden[None]) / units for one in (method, "kriging")])
    return row(name, "Matérn kriging", *np.mean(found, 0), np.ones(3)) | {"CRPS": np.nan, "RMSE": np.nan}


def main():
    parser = study_parser(__doc__)
    parser.add_argument("--run", default="shipped")
    parser.add_argument("--data", type=Path, default=os.environ.get("FIELDGEN_TEST_DATA", ROOT / "data"))
    parser.add_argument("--method", choices=["model", "kriging"], default="model")
    parser.add_argument("--full", action="store_true", help="more cases and members, at 20 times the cost")
    options = parser.parse_args()
    warnings.simplefilter("ignore", UserWarning)
    generator, folder, method = fieldgen.load(options.run), options.data / "records", options.method
    (cases, members, lone), rows, changes = SIZES[options.full], [], []
    for record, context, truth, past, future, changed in climate_models(folder):
        reader = Reconstructor(generator.fit(context, periodic=False))
        work = reader.given(future, members, historical=past, method=method, progress=True)
        rows.append(trial_row(record, "BCSD", work.trial(truth, most=4 * cases)))
        changes.append(kept_change(record, reader, context, past, changed, method))

    images = xr.load_dataarray(folder / "landsat_cloudy.nc")
    missing = images.isnull().mean(["y", "x"]).values
    clear, clouds = images[missing == 0], images.isnull().values[(missing > 0.1) & (missing < 0.8)]
    cloudy = clear.where(~np.random.default_rng(0).choice(clouds, len(clear)))
    reader = Reconstructor(generator.fit(cloudy, periodic=False, is_observed=True))
    work = reader.given(cloudy, members, method=method, progress=True)
    rows.append(trial_row("Landsat, a cloudy record", "DINEOF", work.trial(clear, most=2 * cases)))

    flows = xr.load_dataarray(folder / "py2d_turbulence_256.nc").values[:lone, :124:2, :124:2]
    for name, fields in {
        "One Landsat image": clear.values[:: len(clear) // lone][:lone],
        "One flow": flows,
    }.items():
        rows.append(lone_fields(generator, name, fields.astype(float), clouds, 2 * members, method))
    publish(
        "Real records",
        f"The method is `{method}`, with {members} members. Up to {4 * cases} cases of each climate model "
        f"and {2 * cases} of the cloudy record are scored, and {lone} lone fields of each kind with "
        f"{2 * members} members. The RMSE is that of the mean of endless members, as estimated from these.",
        "PERSIANN, four times as coarse, is a biased model of CHIRPS. The record is eight months long, so "
        "the second half of each month is held out. SAFRAN's daily maxima, three times as coarse, are given "
        f"a made-up bias in level, size and season, and the years after {LAST_PAST_YEAR} are held out. BCSD "
        "has the same bias correction and the same analogues. Each clear Landsat image is put under the real "
        "clouds of another, and the record is its own context. DINEOF gives one field, so its CRPS is its "
        "absolute error. Kriging is `--method kriging`, with the same frame and calibration.",
        pd.DataFrame(rows),
        "## The model's change",
        f"The held-out model is made {WETTING} times as wet, or {WARMING:g} K warmer. The change is from the "
        "context to one member a day, as a share for rain and in K. Statistics are taken in each cell.",
        pd.DataFrame(changes),
        "† The correction keeps the change in each coarse cell's mean by construction.",
    )


if __name__ == "__main__":
    main()
