"""Fields that repeat a motif of their own: an object, a cross-section, a lattice or a rule of growth.

The motif is drawn anew for every scene, so a model can learn it only from its context.
"""

from collections.abc import Callable

import numpy as np
from scipy import fft, interpolate, ndimage, special
from scipy.spatial import KDTree

from fieldgen.datasets.sources.mixture._canvas import Canvas, Scene, filtered, standardised, still

Profile = Callable[[np.ndarray], np.ndarray]
Shape = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]
"""From places x + i y, in radii, to an object's values and how fully it covers them."""


def sprites(canvas: Canvas) -> Scene:
    """Up to three random objects, copied at random angles and sizes, which add up or hide one another."""
    radius = min(canvas.length(3.5, 8), canvas.side / 4)
    make = _compound if canvas.chance(0.35) else _object
    shapes = [make(canvas) for _ in range(canvas.pick({1: 3, 2: 1, 3: 0.5}))]
    turning, growth = canvas.pick({0.0: 1, 0.3: 0.5, 9.0: 2}), canvas.pick({0.0: 1, 0.1: 1, 0.25: 1})
    spread, signed = canvas.pick({0.0: 2, 0.3: 1}), canvas.chance(0.25)
    hiding, apart = canvas.chance(0.4), canvas.pick({0: 1, 1.2: 1, 1.7: 1.5}) * radius
    background = canvas.pick({0.0: 2, 0.05: 1, 0.25: 1}) * canvas.source(8, 32)()
    number = canvas.log_uniform(0.06, 0.35) * (canvas.side / radius) ** 2
    fields = np.zeros(canvas.shape, np.float32)
    for field in fields:
        for centre in _scattered(canvas, max(canvas.rng.poisson(number), 2), apart):
            size, angle = radius * np.exp(growth * canvas.rng.normal()), turning * canvas.rng.normal()
            half = min(int(1.3 * size) + 2, canvas.side // 2)
            rows, columns = (int(place) + np.arange(-half, half) for place in centre)
            places = (columns - centre[1] + 1j * (rows - centre[0])[:, None]) * np.exp(1j * angle) / size
            values, cover = shapes[canvas.rng.integers(len(shapes))](places)
            values *= np.exp(spread * canvas.rng.normal()) * (-1 if signed and canvas.chance(0.5) else 1)
            window = np.ix_(rows % canvas.side, columns % canvas.side)
            field[window] += cover * (values - hiding * field[window])
    return still(canvas.blurred(fields, canvas.uniform(0.4, 0.9)) + background, radius=radius)


def storms(canvas: Canvas) -> Scene:
    """Showers that gather in objects of one shape, and exact zeros between them."""
    systems = np.abs(sprites(canvas).states[0, :, 0])
    showers = canvas.rough(canvas.length(4, 10), canvas.uniform(1.3, 2.5), canvas.stretch())
    drive = standardised(systems) + canvas.uniform(0.1, 0.5) * showers
    excess = np.maximum(drive - np.quantile(drive, canvas.uniform(0.35, 0.8)), 0)
    return still(excess ** canvas.uniform(1, 1.8) * np.exp(canvas.uniform(0, 0.5) * showers))


def bands(canvas: Canvas) -> Scene:
    """Fronts and filaments with one random cross-section, along the contours of a smooth field."""
    width, symmetric = canvas.length(1.8, 4), canvas.chance(0.4)
    level = canvas.band(min(width * canvas.uniform(5, 10), canvas.side), 0.5, canvas.stretch())
    level -= canvas.uniform(-0.8, 0.8)
    slope = np.hypot(*canvas.gradient(level))
    distance = level / np.hypot(slope, 0.5 * slope.mean()) / width
    place = np.tanh(np.abs(distance)) if symmetric else (1 + np.tanh(distance)) / 2
    strength = np.exp(canvas.pick({0.0: 2, 0.4: 1}) * canvas.smooth(8 * width))
    layers = [canvas.blurred(strength * _profile(canvas)(place), canvas.uniform(0.4, 0.8)) for _ in range(2)]
    return still(*layers, width=width)


def grains(canvas: Canvas) -> Scene:
    """Grains that each hold stripes, a lattice or rings, turned their own way, with faults between them."""
    wavelength, fold = canvas.length(5, 9), canvas.pick({1: 1, 2: 1, 3: 1, 0: 1.5})
    spacing, blend = wavelength * canvas.uniform(2, 4.5), canvas.uniform(0.05, 0.3) * wavelength
    arms, profile = canvas.pick({0: 1, 1: 1}), _profile(canvas)
    number, side = max(round((canvas.side / spacing) ** 2), 2), canvas.side
    bend = canvas.pick({0.0: 1, 0.15: 1}) * wavelength
    places = np.indices(canvas.shape[1:]) + bend * np.stack([canvas.smooth(3 * wavelength) for _ in "yx"], 1)
    waves = np.empty(canvas.shape, np.float32)
    for index, place in enumerate(places.transpose(0, 2, 3, 1)):
        seeds = canvas.rng.uniform(0, side, (number, 2))
        distances, owners = KDTree(seeds, boxsize=side).query(place, 2)
        offsets = ((place[:, :, None] - seeds[owners] + side / 2) % side - side / 2) @ [1j, 1]
        angles = canvas.rng.uniform(0, 2 * np.pi, number)[owners]
        offsets *= 2 * np.pi / wavelength * np.exp(1j * angles)
        if fold:
            own = np.mean([np.cos((offsets * 1j ** (2 * turn / fold)).real) for turn in range(fold)], 0)
        else:
            own = np.cos(np.abs(offsets) + angles + arms * np.angle(offsets))
        waves[index] = (own * special.softmax(-distances / blend, -1)).sum(-1)
    fields = waves + canvas.pick({0.0: 1, 0.5: 1}) * profile((1 + waves) / 2)
    return still(canvas.blurred(fields, canvas.uniform(0.4, 0.9)), wavelength=wavelength)


def branches(canvas: Canvas) -> Scene:
    """Paths of one random cross-section that wander, curl and fork: rivers, cracks, trees and loops."""
    width, side, profile = canvas.length(1, 1.8), canvas.side, _profile(canvas)
    length, wander = width * canvas.log_uniform(8, 25), canvas.log_uniform(0.02, 0.35) / width**0.5
    curl, fork = canvas.pick({0.0: 2, 0.25: 1}) / width, canvas.pick({0.0: 1, 0.1: 1, 0.2: 1}) / width
    opening, fading = canvas.uniform(0.4, 1.6), canvas.pick({1.0: 1, 0.7: 1})
    number = max(2, round(canvas.log_uniform(0.05, 0.13) * side**2 / (length * width * (1 + fork * length))))
    field = np.arange(canvas.count).repeat(number)
    places = canvas.rng.uniform(0, side, (len(field), 2)) @ [1, 1j]
    angles = canvas.uniform(0, 7) + canvas.pick({0.3: 1, 9.0: 3}) * canvas.rng.normal(size=len(field))
    strengths, marks = np.ones(len(field)), np.zeros(canvas.shape, np.float32)
    for _ in range(round(length)):
        new = np.flatnonzero(canvas.rng.random(len(field)) < fork * (len(field) < 8 * number * canvas.count))
        field, places, strengths = (np.r_[one, one[new]] for one in (field, places, strengths))
        strengths[len(angles) :] *= fading
        angles = np.r_[angles, angles[new] + opening * canvas.rng.choice([-1, 1], len(new))]
        angles += curl + wander * canvas.rng.normal(size=len(angles))
        places += np.exp(1j * angles)
        marks[field, places.imag.astype(int) % side, places.real.astype(int) % side] = strengths
    nearness = np.tanh(2.5 * width * canvas.blurred(marks, 0.8 * width))
    fields = nearness * (1 + canvas.pick({0.0: 1, 1.5: 1}) * profile(nearness))
    return still(
        canvas.blurred(fields, 0.6) + canvas.pick({0.0: 2, 0.05: 1}) * canvas.source()(), width=width
    )


def random_rule(canvas: Canvas) -> Scene:
    """Three substances that spread, sense rings of one another, and react by a small random network."""
    wavelength, hidden = canvas.length(8, 16), 8
    q = canvas.wavenumbers(canvas.stretch(0.2, 1.5)) * wavelength / (2 * np.pi)
    rings = canvas.rng.uniform(0.5, 3.5, (3, 1, 1, 1))
    senses = (special.j0(rings * q) * np.exp(-0.5 * q**2) * q**2).astype(np.float32)
    # Long waves are damped too, or they would take the field over.
    kept = np.exp(-canvas.uniform(0.01, 0.05) * q**2) * (1 - canvas.uniform(0.3, 0.9) * np.exp(-8 * q**2))
    first = canvas.log_uniform(0.4, 1.2) * canvas.rng.standard_normal((hidden, 6), np.float32)
    second, bias = (canvas.rng.standard_normal(shape, np.float32) for shape in ((3, hidden), (hidden, 1)))
    state, rate = np.stack([canvas.smooth(wavelength) for _ in range(3)]), canvas.uniform(0.3, 0.7)
    for _ in range(round(canvas.log_uniform(5, 16))):
        sensed = fft.irfft2(fft.rfft2(state) * senses, canvas.shape[1:])
        inputs = np.concatenate([0.5 * state, [standardised(one) for one in sensed]]).reshape(6, -1)
        drive = np.stack([standardised(one) for one in second @ np.tanh(first @ inputs + bias)])
        state = filtered(state + rate * (drive.reshape(state.shape) - state), kept)
    return still(*state, wavelength=wavelength)


def _profile(canvas: Canvas) -> Profile:
    """A random smooth curve over [0, 1], whose greatest size is about 1."""
    heights = canvas.rng.normal(size=canvas.rng.integers(3, 7))
    knots, places = np.linspace(0, 1, len(heights)), np.linspace(0, 1, 256)
    curve = interpolate.CubicSpline(knots, heights / np.abs(heights).max(), bc_type="clamped")(places)
    return lambda values: np.interp(values, places, curve)


def _compound(canvas: Canvas) -> Shape:
    """An object of a few parts, alike or not, in a ring or anywhere. A part may be a hole in those before."""
    count, alike, ring = int(canvas.rng.integers(2, 5)), canvas.chance(0.5), canvas.chance(0.5)
    parts = [_object(canvas)] * count if alike else [_object(canvas) for _ in range(count)]
    sizes = np.full(count, canvas.uniform(0.45, 0.65)) if alike else canvas.rng.uniform(0.45, 0.9, count)
    turns = np.exp(2j * np.pi * (np.arange(count) / count if ring else canvas.rng.random(count)))
    gains = [1, *(canvas.pick({1: 3, -1: 1, 0: 0.7}) for _ in range(count - 1))]

    def shape(places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        values, cover = np.zeros((2, *places.shape))
        for part, size, turn, gain in zip(parts, sizes, turns, gains, strict=True):
            own, share = part((places * turn - 1.05 + size) / size)
            values, cover = values + share * (gain * own - values), np.maximum(cover, share)
        return values, cover

    return shape


def _object(canvas: Canvas) -> Shape:
    lobes, lobing = canvas.rng.integers(1, 6), canvas.pick({0.0: 2, 0.12: 1, 0.3: 1})
    aspect, twist = canvas.pick({1.0: 2, 1.5: 1, 3.0: 0.7}), canvas.pick({0.0: 3, 2.5: 1, -5.0: 0.5})
    edge, profile, level = canvas.log_uniform(0.04, 0.25), _profile(canvas), canvas.uniform(0, 1)
    arms, swing = canvas.rng.integers(1, 4), canvas.pick({0.0: 2, 1.0: 1})
    marks = canvas.pick({0.0: 2, 0.5: 1}) * ndimage.zoom(canvas.rng.normal(size=(5, 5)), 8)

    def shape(places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        places = places * np.exp(1j * twist * np.abs(places))
        angle = np.angle(places)
        radius = np.hypot(places.real, aspect * places.imag) / (1 + lobing * np.cos(lobes * angle))
        values = level + profile(radius) + swing * np.tanh(3 * radius) * np.cos(arms * angle)
        cells = [19.5 + 15 * places.imag, 19.5 + 15 * places.real]
        values += ndimage.map_coordinates(marks, cells, order=1, mode="nearest")
        return values, special.expit((0.9 - radius) / edge) * special.expit(25 * (1.2 - np.abs(places)))

    return shape


def _scattered(canvas: Canvas, number: int, apart: float) -> np.ndarray:
    """Up to `number` random places (y, x), no two of which are closer than `apart`."""
    places = canvas.rng.uniform(0, canvas.side, (3 * number, 2))
    kept = np.ones(len(places), bool)
    for first, second in sorted(KDTree(places, boxsize=canvas.side).query_pairs(apart)):
        kept[second] &= ~kept[first]
    return places[kept][:number]
