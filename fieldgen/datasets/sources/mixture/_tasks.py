"""Compute a draw: its scene, and the tasks that are cut from it."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import fft

from fieldgen.core.errors import FieldgenError
from fieldgen.datasets.sources.mixture._canvas import Canvas, Scene, random_map, standardised
from fieldgen.datasets.sources.mixture._channels import flow_channels, gaussian_channels, other_channels
from fieldgen.datasets.sources.mixture._kinds import KINDS
from fieldgen.datasets.sources.mixture._plan import Draw, View
from fieldgen.solvers import resample

_SCENE_ATTEMPTS, _VIEW_ATTEMPTS = 30, 4
_LEAST_NEIGHBOUR_CORRELATION = 0.35


@dataclass(frozen=True)
class Task:
    """`fields` has axes (field, channel, y, x), with NaN in masked cells."""

    name: str
    split: str
    fields: np.ndarray
    channels: tuple[str, ...]
    parameters: dict[str, Any]
    periodic: bool
    symmetries: tuple[str, ...]


def compute(draw: Draw) -> list[Task]:
    """The tasks of a draw. A scene that blows up, dies out or turns to noise is drawn again."""
    for attempt in range(_SCENE_ATTEMPTS):
        with np.errstate(all="ignore"):
            try:
                scene = KINDS[draw.kind].draw(Canvas(draw.rng(attempt), draw.side, draw.fields, draw.zoom))
            except FieldgenError:  # The solver refuses to return an unstable simulation.
                continue
            if is_lively(scene.states[-1, :, :1]) and (tasks := _cut_all(draw, scene, attempt)):
                return tasks
    raise FieldgenError(f"No usable {draw.kind} came from seed {draw.seed}. Use another seed or more fields.")


def is_lively(fields: np.ndarray) -> bool:
    """Whether each channel is finite, varies between fields, has contrast, and is not grid noise."""
    if not np.abs(fields).max() < 1e6:
        return False
    anomalies = fields - fields.mean((2, 3), keepdims=True)
    power = np.square(anomalies).mean((2, 3))
    variance = power.mean(0)
    steps = np.array([np.square(np.diff(fields, axis=axis)).mean((0, 2, 3)) for axis in (2, 3)])
    return bool(
        (variance > 1e-6 * np.maximum(np.square(fields).mean((0, 2, 3)), 1)).all()
        and (np.quantile(power, 0.2, axis=0) > 0.02 * variance).all()
        and (anomalies.var(0).mean((1, 2)) > 0.1 * variance).all()
        and (steps < 2 * (1 - _LEAST_NEIGHBOUR_CORRELATION) * variance).all()
    )


def _cut_all(draw: Draw, scene: Scene, attempt: int) -> list[Task] | None:
    tasks: list[Task] = []
    for number, (name, view) in enumerate(zip(draw.names, draw.views, strict=True)):
        if view.twin is None:
            streams = ((attempt, number, retry) for retry in range(_VIEW_ATTEMPTS))
            for stream in streams:
                if task := _cut(draw, scene, view, stream):
                    break
        else:
            task = _cut(draw, scene, view, stream)
        if task is None:
            return None
        tasks.append(replace(task, name=name))
    return tasks


def _cut(draw: Draw, scene: Scene, view: View, stream: tuple[int, int, int]) -> Task | None:
    """One task. A twin has its original's random stream, and so its time, channels, crop and geography."""
    canvas, group = Canvas(draw.rng(*stream), view.side, draw.fields), KINDS[draw.kind].group
    stage = (draw.index + stream[1] + stream[2]) % len(scene.states) if len(draw.views) > 1 else -1
    state = scene.states[stage] if view.side == draw.side else resample(scene.states[stage], view.side)
    choose = (
        flow_channels if group == "flow" else gaussian_channels if draw.kind == "gaussian" else other_channels
    )
    channels = choose(canvas, state, view.channels)
    if draw.kind != "gaussian" and canvas.chance(0.04 if group == "flow" else 0.1):
        name = next(iter(channels))
        channels[f"mapped_{name}"] = random_map(canvas)(standardised(channels.pop(name)))
    fields = np.stack(list(channels.values()), 1).astype(np.float32)
    if view.twin:
        fields = twin_of(fields, view.twin, draw.rng(*stream, 0))
    if view.crop:
        fields = np.roll(fields, canvas.rng.integers(view.side, size=2), (2, 3))
        fields = fields[..., : view.crop[0], : view.crop[1]]
    if not is_lively(fields):
        return None
    geography = canvas.pick(_REGIONAL_GEOGRAPHY if view.crop else _PERIODIC_GEOGRAPHY)
    parameters = {
        "kind": f"{view.twin}_twin" if view.twin else draw.kind,
        "scene": f"{draw.kind}_{draw.index:05d}",
        "geography": geography,
        **scene.parameters,
    }
    if geography != "none":
        fields = _with_geography(replace(canvas, count=1), fields, geography)
    shifts = scene.shifts if geography == "none" and not view.crop else ()
    return Task(
        "",
        draw.split,
        np.ascontiguousarray(fields, np.float32),
        tuple(channels),
        parameters,
        not view.crop,
        shifts,
    )


def twin_of(fields: np.ndarray, twin: str, rng: np.random.Generator) -> np.ndarray:
    """Periodic fields with the same mean field, spectra and cross-spectra, but without their structure."""
    if twin == "negated":
        return -fields
    count, _, *shape = fields.shape
    mean = fields.mean((0, 2, 3), keepdims=True)
    spectra = fft.rfft2(fields - mean)
    if twin == "phase_randomised":
        noise = fft.rfft2(rng.standard_normal((count, 1, *shape), np.float32))
        return mean + fft.irfft2(spectra * np.exp(1j * np.angle(noise)), shape)
    noise = fft.rfft2(rng.standard_normal((count, count, *shape), np.float32), norm="ortho")
    return mean + fft.irfft2(np.einsum("ijyx,jcyx->icyx", noise, spectra) / count**0.5, shape)


_PERIODIC_GEOGRAPHY = {"none": 93, "climate": 4, "mask": 2, "constant": 1}
_REGIONAL_GEOGRAPHY = {"none": 62, "climate": 22, "mask": 8, "climate and mask": 5, "constant": 3}


def _with_geography(canvas: Canvas, fields: np.ndarray, geography: str) -> np.ndarray:
    """Give every field the same maps of mean and spread, the same missing cells or the same constant ones."""
    rows, columns = fields.shape[-2:]
    relief = canvas.rough(canvas.side * canvas.uniform(0.7, 2), canvas.uniform(1.8, 3))[0, :rows, :columns]
    land = relief > np.quantile(relief, canvas.uniform(0.55, 0.92))
    if "climate" in geography:
        fields = fields.copy()
        for channel in fields.swapaxes(0, 1):
            terrain = relief + canvas.uniform(0, 2) * land + canvas.source(16, 32)()[0, :rows, :columns]
            spread = np.exp(canvas.signed(0.1, 0.6) * standardised(terrain))
            if channel.min() == 0:  # Dry cells stay dry.
                channel *= spread
            else:
                mean = channel.mean() + canvas.signed(0.2, 3) * channel.std() * standardised(relief + terrain)
                channel[:] = mean + spread * (channel - channel.mean())
    if geography == "constant":
        return np.where(land, fields.min((0, 2, 3), keepdims=True), fields)
    return np.where(land, np.nan, fields) if "mask" in geography else fields
