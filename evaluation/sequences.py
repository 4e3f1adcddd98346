"""Score the shipped model's sequences and forecasts on held-out times, beside a linear inverse model's.

Real records are scored if --data holds them, and radar then needs the `bench` extra. The step's settings were
chosen on other times, another radar event and other trajectories than those that are held out here.
"""

import os
import tracemalloc
import warnings
from collections.abc import Iterator
from contextlib import redirect_stdout
from io import StringIO
from pathlib import Path
from tempfile import TemporaryDirectory
from time import process_time
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from _results import publish, study_parser

import fieldgen
from fieldgen import evaluation as scores
from fieldgen.core.outputs import Output
from fieldgen.datasets import open_fields
from fieldgen.evaluation.baselines import LinearInverseModel
from fieldgen.fields import describe_channel
from fieldgen.solvers import NavierStokes2D, equations, random_vorticity, resample

MEMBERS, PAST, LONG_RUN, SEQUENCE_AXES = 4, 10, 3650, "sample,time,y,x"
HELD_OUT, CONTEXT, MODEL, BASELINE = "Held out", "Context", "Model", "Baseline"


class Task(NamedTuple):
    name: str
    context: xr.DataArray
    held_out: xr.DataArray
    length: int
    count: int
    """Of sequences. With none, only forecasts are scored."""
    starts: int
    leads: tuple[int, ...] = (1,)
    season: str | None = None
    periodic: bool = False

    def sequences(self, fields: xr.DataArray) -> np.ndarray:
        """Whole winters, or else as many sequences as fit, as (sample, time, channel, y, x)."""
        firsts = np.arange(0, len(fields), self.length)
        if self.season:
            firsts = np.flatnonzero((fields["time.month"] == 12) & (fields["time.day"] == 1))
        return with_channels(
            fields.values[firsts[firsts + self.length <= len(fields), None] + np.arange(self.length)], 2
        )


def with_channels(values, leading: int) -> np.ndarray:
    return np.asarray(values) if values.ndim > leading + 2 else np.expand_dims(values, leading)


def tasks(data: Path | None, names: tuple[str, ...]) -> Iterator[Task]:
    flow = NavierStokes2D(2e-2, drag=0.1, forcing=lambda x, y: -4 * np.cos(4 * y))
    noise = 0.2 * np.random.default_rng(0).standard_normal((32, 32), np.float32)
    steps = np.arange(64 + 64 + 360)
    simulated = {
        "Kolmogorov": lambda: resample(
            flow.trajectory(random_vorticity(48, seed=0).astype("f4"), 10 + steps / 5), 32
        ),
        "Kuramoto–Sivashinsky": lambda: equations.kuramoto_sivashinsky(length=32.0).trajectory(
            noise, 60.0 + steps
        ),
    }
    for name, simulate in simulated.items():
        if name.startswith(names):
            fields = xr.DataArray(simulate(), {"time": steps}, ("time", "y", "x"))
            yield Task(name, fields[:64], fields[128:], 90, 2, 6, (1, 5), periodic=True)
    if data and "SAFRAN".startswith(names):
        fields = open_fields(data / "records/safran_provence_daily.nc", ["pr", "tasmax"]).compute()
        yield Task("SAFRAN", fields[:2192], fields[2192:], 90, 12, 48, season="DJF")
    if data and "Europe".startswith(names):
        fields = open_fields(data / "climate/era5_weurope_daily.nc", ["msl", "t2m"])[..., ::2, ::2].compute()
        yield Task("Europe", fields[:3652], fields[3652:7305], 90, 8, 32, season="DJF")
    if data and "Telangana".startswith(names):
        fields = open_fields(data / "era5/telangana_tp_hourly_2023jja.nc")[..., ::2, ::2].compute()
        yield Task("Telangana", fields[:1400], fields[1400:], 168, 5, 32)
    for event in ("knmi_20100826", "fmi_20170509", "mch_20150515"):
        if data and (name := f"Radar {event}").startswith(names):
            fields = open_fields(data / f"records/radar_events/{event}.nc").compute().coarsen(y=4, x=4).mean()
            yield Task(name, fields[:20], fields[20 - PAST : 40], 0, 0, 4, (6, 12))


def channels(task: Task) -> Iterator[tuple[int, str]]:
    names = task.context["channel"].values if "channel" in task.context.dims else [""]
    return ((at, f"{task.name} {name}".strip()) for at, name in enumerate(names))


def statistics(task: Task, fit, baseline) -> Iterator[dict]:
    """Memory, spells, totals and maxima; the texture of the last third of each sequence; and the cost."""

    def timed(**options):
        began = process_time()
        drawn = fit.sample(season=task.season, **options)
        return drawn, process_time() - began

    timed(n=1, length=1), timed(n=1)  # These pay for the fits.
    drawn, cost = timed(n=task.count, length=task.length)
    alone, cost_alone = timed(n=task.count * task.length // 3)
    first = drawn["time"].values[0] if task.season else None
    sets = {
        HELD_OUT: task.sequences(task.held_out),
        CONTEXT: task.sequences(task.context),
        MODEL: with_channels(drawn, 2),
        BASELINE: with_channels(baseline.sample(task.count, task.length, first=first), 2),
    }
    for at, name in channels(task):
        truth = np.concatenate(sets[HELD_OUT][:, :, at])
        threshold = None if describe_channel(truth).is_rain else np.nanmean(truth)

        def texture(fields):
            return scores.texture_error(fields.reshape(-1, *truth.shape[1:]), truth, periodic=task.periodic)  # noqa: B023

        for source, values in sets.items():
            if len(values := values[:, :, at]) < 2:
                continue
            row = {"Task": name, "Sequences": f"{source} ({len(values)})"}
            for of in ("cells", "area mean"):
                found = scores.autocorrelation(values, lags=[1, 5], of=of, axes=SEQUENCE_AXES).values
                row |= {f"Lag 1, {of}": found[0], f"Lag 5, {of}": found[1]}
            spells = scores.longest_spells(values, threshold=threshold, axes=SEQUENCE_AXES).values
            row |= {"Spell above": spells[0], "Spell below": spells[1]}
            row["5-step maximum"] = scores.block_maximum(values, axes=SEQUENCE_AXES)
            row["Spread of totals"] = scores.total_spread(values, axes=SEQUENCE_AXES)
            if source in (MODEL, BASELINE):
                row["Texture"] = texture(values[:, -task.length // 3 :])
            if source == MODEL:
                row["Texture, alone"] = texture(with_channels(alone, 1)[:, at])
                row["Cost"] = cost / (3 * cost_alone)
            yield row


def forecasts(task: Task, fit, baseline) -> Iterator[dict]:
    """From evenly spaced starts in the held-out times."""
    fields, length = task.held_out, max(task.leads)
    places = np.arange(PAST, len(fields) - length + 1)
    if task.season:
        places = places[np.isin(fields["time.month"][places], (12, 1, 2))]
    places = places[np.linspace(0, len(places) - 1, task.starts).astype(int)].tolist()
    truth = with_channels(np.stack([fields.values[at : at + length] for at in places]), 2)
    last = with_channels(fields.values[np.subtract(places, 1)], 1)
    model = [fit.sample(MEMBERS, at, length=length, start=fields[at - PAST : at]) for at in places]
    linear = [baseline.sample(8 * MEMBERS, length, at, start=fields[at - PAST : at]) for at in places]
    model, linear = (with_channels(np.stack(each), 3) for each in (model, linear))
    is_radar = task.name.startswith("Radar")
    rival = (
        np.stack([steps_nowcast(fields.values[at - 3 : at], length, at) for at in places])
        if is_radar
        else None
    )
    for at, name in channels(task):
        for lead in task.leads:
            members, true = model[:, :, lead - 1, at], truth[:, lead - 1, at]
            own = scores.crps(members, true)
            yield {
                "Task": name,
                "Starts": task.starts,
                "Lead": lead,
                "CRPS over the baseline's": own / scores.crps(linear[:, :, lead - 1, at], true),
                "Over STEPS's": own / scores.crps(rival[:, :, lead - 1], true) if is_radar else np.nan,
                "Over persistence's": own / float(np.nanmean(np.abs(last[:, at] - true))),
                "Spread over error": scores.spread_over_error(members, true),
            }


def steps_nowcast(frames: np.ndarray, length: int, seed: int) -> np.ndarray:
    """pysteps' STEPS on cells of 4 km, set as in its own example, as (member, lead, y, x). Inflow is dry."""
    from pysteps import motion, nowcasts

    decibels = np.where(frames < 0.1, -15, 10 * np.log10(frames.clip(0.1)))
    options = {"precip_thr": -10, "kmperpixel": 4, "timestep": 5, "vel_pert_method": "bps", "seed": seed}
    with redirect_stdout(StringIO()):
        velocity = motion.get_method("LK")(decibels)
        found = nowcasts.get_method("steps")(decibels, velocity, length, 8 * MEMBERS, 6, **options)
    return np.where(found >= -10, 10 ** (found / 10), 0)


def long_run(task: Task, fit) -> Iterator[dict]:
    """One sequence, written to disk. Its first and last fifths are compared with the context."""
    peaks = []
    with TemporaryDirectory() as folder:
        for length in (LONG_RUN // 5, LONG_RUN):
            fit.sample(1, length=min(length, 365))
            tracemalloc.start()
            path = fit.write(Output(Path(folder) / f"{length}.npy"), 1, length=length)
            peaks.append(tracemalloc.get_traced_memory()[1] / 1e6)
            tracemalloc.stop()
        drawn, context = with_channels(np.load(path)[0], 1), with_channels(task.context, 1)
    for at, name in channels(task):
        own = context[:, at]
        parts = {"First": drawn[: LONG_RUN // 5, at], "Last": drawn[-LONG_RUN // 5 :, at]}
        for (part, fields), peak in zip(parts.items(), peaks, strict=True):
            yield {
                "Task": name,
                "Fifth": part,
                "Mean's error over spread": float((np.nanmean(fields) - np.nanmean(own)) / np.nanstd(own)),
                "Spread over the context's": float(np.nanstd(fields) / np.nanstd(own)),
                "MELR": scores.melr(fields, own, periodic=task.periodic),
                "Copy rate": scores.copy_rate(fields[::8], own, periodic=task.periodic),
                "Peak MB to get here": peak,
            }


def main():
    parser = study_parser(__doc__)
    data = os.environ.get("FIELDGEN_TEST_DATA")
    parser.add_argument(
        "--data", type=Path, default=data, help="the folder with records/, climate/ and era5/"
    )
    parser.add_argument("--run", help="a run to score in place of the shipped model")
    parser.add_argument("--steps", type=int, help="network evaluations a field")
    parser.add_argument("--tasks", nargs="+", default=[""], help="score only those whose names begin so")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    generator, tables = fieldgen.load(options.run, device="cpu"), ([], [], [])
    for task in tasks(options.data, tuple(options.tasks)):
        fit = generator.fit(task.context, periodic=task.periodic, steps=options.steps)
        baseline = LinearInverseModel(task.context, task.periodic)
        tables[0].extend(statistics(task, fit, baseline) if task.count else ())
        tables[1].extend(forecasts(task, fit, baseline))
        tables[2].extend(long_run(task, fit) if task.name == "Telangana" else ())
        for table in tables:
            print(*(row for row in table if row["Task"].startswith(task.name)), sep="\n", flush=True)
    publish(
        "Sequences",
        "The baseline is a linear inverse model on normal scores. The equations are on 32×32 cells, with 64 "
        "consecutive fields as context. ERA5 is taken at every second cell, and radar as means of 4×4 "
        "cells, with 20 fields as context. The daily records are scored in winter. The counts are small, so "
        "read the gap between the context and the held-out sequences as their sampling error.",
        "## Free runs",
        "Spells are the longest of a sequence, above and below the mean, or for rain wet and dry. Texture "
        "is the `texture_error` of each sequence's last third, and then of as many independent samples. Cost "
        "is a step's CPU time over an independent field's.",
        pd.DataFrame(tables[0]),
        "## Forecasts",
        f"The fair CRPS of {MEMBERS} members, and of {8 * MEMBERS} for the others, from {PAST} fields.",
        pd.DataFrame(tables[1]),
        *(
            [f"## {LONG_RUN:,} steps", "Memory is NumPy's and Python's.", pd.DataFrame(tables[2])]
            if tables[2]
            else []
        ),
    )


if __name__ == "__main__":
    main()
