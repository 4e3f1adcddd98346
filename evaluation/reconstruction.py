"""Score the shipped model's reconstructions beside kriging's and bicubic interpolation. Needs Linux.

Members are kept in --work, so a repeated command goes on where it stopped. Real weather is scored if --data
holds the records that datasets/era5_benchmark.toml names.
"""

import hashlib
import os
import warnings
import zlib
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import lru_cache
from multiprocessing import get_context
from pathlib import Path
from time import process_time

import numpy as np
import pandas as pd
import torch
from _observed import CONTEXT, FACTORS, WAYS, era5, radar, simulated
from _results import ROOT, peak_kibibytes, publish, study_parser

import fieldgen
from fieldgen.evaluation import crps, ensemble_mean_error, melr, spread_over_error
from fieldgen.models.run_folder import find_run
from fieldgen.sampling.reconstruction import Reconstructor

CASES, MEMBERS, RESAMPLES, LARGEST = 8, 2, 1000, 512
MOST_VALUES = 2**11
"""Tasks with larger fields than this have half as many cases."""
MODEL, KRIGING, BICUBIC, PLAIN = "model", "kriging", "bicubic", "Nothing"
RATIO, SPREAD, COST = "CRPS over kriging's", "Spread over error", "Cost over a sample's"
SPECTRA = {MODEL: "MELR", KRIGING: "Kriging's MELR", BICUBIC: "Bicubic's MELR"}


class Study:
    def __init__(self, run: str, work: Path, members: int):
        self.work, self.members, self.generator = work, members, fieldgen.load(run, device="cpu")
        self.weights = hashlib.sha256(find_run(run).weights.read_bytes()).hexdigest()[:8]
        self._reader = lru_cache(maxsize=1)(self._read)

    def _read(self, task):
        """A first member pays for what torch does once in a process."""
        reader = Reconstructor(self.generator.fit(task.labelled(task.context), periodic=task.periodic))
        reader.given(task.labelled(task.truth[:1]), 1, method=KRIGING).compute()
        return reader

    def kept(self, method, task, way):
        """Members (case, member, channel, y, x), and the CPU seconds that they took."""
        if method == BICUBIC:
            return {"members": task.bicubic(way)[:, None]}
        owner = self.weights if method == MODEL else method
        path = self.work / owner / f"{task.name}, {way}, {len(task.truth)}×{self.members}.npz"
        if not path.exists():
            observed = task.truth * np.nan if way == PLAIN else task.observed(way)
            seed = zlib.crc32(f"{task.name} {way}".encode())
            work = self._reader(task).given(task.labelled(observed), self.members, seed, method=method)
            work.prepare()
            started, members = process_time(), work.compute().values
            path.parent.mkdir(exist_ok=True)
            np.savez(path, members=members, seconds=process_time() - started)
        return np.load(path)


def by_case(score, members, task, way):
    """As (case, channel), in the cells that were not observed one by one."""
    pairs = zip(members[..., ~task.known(way)], task.truth[..., ~task.known(way)], strict=True)
    return np.array(
        [[score(one[None, :, at], true[None, at]) for at in range(len(true))] for one, true in pairs]
    )


def unobserved_melr(members, task, way):
    """In the shells that the coarse grid cannot hold, of departures from the mean map."""
    side, fields = min(task.truth.shape[-2:]), members.reshape(-1, *task.truth.shape[1:])
    shells = (side // (2 * FACTORS[way]) + 1, (side - 1) // 2)
    pairs = zip(
        (fields - task.mean_map).swapaxes(0, 1), (task.truth - task.mean_map).swapaxes(0, 1), strict=True
    )
    return np.mean([melr(own, true, periodic=task.periodic, shells=shells) for own, true in pairs])


def scores(study, task, way, timed):
    """Ratios are taken in each channel, and averaged. `resampled` has CRPS's for other draws of cases."""
    members = {method: study.kept(method, task, way)["members"] for method in SPECTRA}
    errors = {method: by_case(crps, one, task, way) for method, one in members.items()}
    count, random = len(task.truth), np.random.default_rng(zlib.crc32(task.name.encode()))
    draws = random.multinomial(count, np.ones(count) / count, RESAMPLES)
    row = {"Fields": task.group, "Task": task.name, "Observed": way}
    row[RATIO] = np.mean(errors[MODEL].sum(0) / errors[KRIGING].sum(0))
    row["resampled"] = ((draws @ errors[MODEL]) / (draws @ errors[KRIGING])).mean(1)
    row["Over bicubic's"] = np.mean(errors[MODEL].sum(0) / errors[BICUBIC].sum(0))
    for name, method in ((SPREAD, MODEL), ("Kriging's", KRIGING)):
        error = by_case(ensemble_mean_error, members[method], task, way)
        spread = error * np.nan_to_num(by_case(spread_over_error, members[method], task, way))
        row[name] = np.mean(np.linalg.norm(spread, axis=0) / np.linalg.norm(error, axis=0))
    for method, name in SPECTRA.items():
        row[name] = unobserved_melr(members[method], task, way) if way in FACTORS else np.nan
    if timed:
        row[COST] = study.kept(MODEL, task, way)["seconds"] / study.kept(MODEL, task, PLAIN)["seconds"]
    return row


def means(rows, keys):
    groups = rows.groupby(keys, sort=False)
    table = groups.mean(numeric_only=True)
    ends = groups["resampled"].agg(
        lambda each: "{:.2f} to {:.2f}".format(*np.quantile(np.mean(list(each), 0), [0.025, 0.975]))
    )
    table.insert(1, "95% interval", ends)
    return table.reset_index()


def peak_gigabytes(run):
    """Of a process that draws one member of the largest grid, with half its cells observed."""
    torch.set_num_threads(1)
    random, fields = np.random.default_rng(0), np.empty((CONTEXT + 1, LARGEST, LARGEST), np.float32)
    wavenumber = LARGEST * np.hypot(np.fft.fftfreq(LARGEST)[:, None], np.fft.rfftfreq(LARGEST))
    for field in fields:
        field[:] = np.fft.irfft2(np.fft.rfft2(random.standard_normal(field.shape)) / (4 + wavenumber) ** 1.5)
    observed = np.where(random.random(fields[0].shape) < 0.5, fields[0], np.nan)
    fieldgen.load(run, device="cpu").reconstruct(observed, fields[1:], 1, periodic=True)
    return peak_kibibytes() * 1024e-9


def kept_peak(run, work):
    """The values of the weights do not change it."""
    if not (path := work / "peak.txt").exists():
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            path.write_text(str(pool.submit(peak_gigabytes, run).result()))
    return float(path.read_text())


def main():
    parser = study_parser(__doc__)
    parser.add_argument("--run", default="shipped")
    parser.add_argument("--work", type=Path, default=ROOT / "out" / "reconstruction")
    parser.add_argument("--data", type=Path, default=os.environ.get("FIELDGEN_TEST_DATA", ROOT / "data"))
    parser.add_argument("--cases", type=int, default=CASES, help="for each task and way of observing")
    parser.add_argument("--members", type=int, default=MEMBERS, help="for each case")
    options = parser.parse_args()
    options.work.mkdir(parents=True, exist_ok=True)
    torch.set_num_threads(1)
    warnings.filterwarnings("ignore", ".* observed values? (is|are) ")
    study, count, found = Study(options.run, options.work, options.members), options.cases, []
    for task in (*simulated(options.work, count), *radar(options.data, count), *era5(options.data, count)):
        if task.truth[0].size > MOST_VALUES:
            task = replace(task, truth=task.truth[: (count + 1) // 2])
        timed = all(row["Fields"] != task.group for row in found)
        found += [scores(study, task, way, timed) for way in WAYS]
        print(f"Scored {task.name}", flush=True)
    rows = pd.DataFrame(found)
    table = means(rows, ["Fields", "Observed"])
    by_task = rows.pivot(index="Task", columns="Observed", values=RATIO).loc[
        rows["Task"].unique(), list(WAYS)
    ]
    publish(
        "Reconstruction",
        f"Each task has a context of {CONTEXT} fields, and {count} cases of {options.members} members, or "
        f"half as many cases if a field holds over {MOST_VALUES:,} values. "
        "Turbulence, each pattern and radar rain have two tasks, and ERA5 has one for each test region, with "
        "all its variables together. The model was not trained on the three patterns, but on relatives of "
        "them. It was trained on turbulence, on other regions, and on another part of the radar record. "
        "The gap is in the middle, and 3/8 as wide as the grid. Observations have no noise, and cells that "
        "were observed one by one are not scored.",
        "Kriging is `--method kriging`: it has the model's mean, covariance, bounds and random numbers. "
        "Bicubic interpolation is piecewise cubic between scattered cells, and works on departures from the "
        "mean map in ERA5. Its CRPS is its absolute error.",
        f"One member of {LARGEST}² cells needs {kept_peak(options.run, options.work):.2f} GB.",
        "## Scores",
        "CRPS is the fair estimator, and its ratios are means over tasks and variables. Intervals are over "
        "cases. MELR is that of the shells beyond the coarse grid's Nyquist wavenumber. Cost is CPU time on "
        "one core, over that of members with nothing observed, in the first task. Neither includes reading "
        "the context or the calibration. Members take their spectrum from the context, so a low MELR is "
        "largely by construction.",
        table,
        f"## {RATIO}, in each task",
        by_task.reset_index(),
    )


if __name__ == "__main__":
    main()
