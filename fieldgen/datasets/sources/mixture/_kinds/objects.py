"""Fields made of scattered objects: blobs, streaks, leaves, cells and droplets."""

from collections.abc import Iterator

import numpy as np
from scipy import fft, special
from scipy.spatial import KDTree

from fieldgen.datasets.sources.mixture._canvas import Canvas, Scene, filtered, still


def shot_noise(canvas: Canvas) -> Scene:
    """Copies of one random shape in up to three sizes, at random places that may cluster."""
    radius, crowding = canvas.length(1, 2.4), canvas.log_uniform(0.02, 0.12)
    clusters = np.exp(canvas.pick({0.0: 1, 1.2: 1}) * canvas.smooth(10 * radius))
    spread, signed = canvas.uniform(0, 0.7), canvas.chance(0.35)
    hollow, lopsided = canvas.pick({0.0: 2, 0.5: 1, -1.5: 0.5}), canvas.pick({0.0: 3, 1.0: 1, 5.0: 0.5})
    power, stretch = canvas.uniform(1, 4), canvas.stretch()
    offsets = fft.fftfreq(canvas.side, 1 / canvas.side)
    x, y = (row[0] * offsets + row[1] * offsets[:, None] for row in stretch)
    fields = np.zeros(canvas.shape, np.float32)
    for size in radius * 1.6 ** np.arange(canvas.rng.integers(1, 4)):
        r = np.hypot(x, y) / size
        shape = np.exp(-0.5 * r**power) * (1 - hollow * r**power + lopsided * x / size)
        rate = max(crowding / size**2, 4 / canvas.side**2 * (size == radius)) * clusters / clusters.mean()
        strengths = np.exp(spread * canvas.noise()) * (np.sign(canvas.noise()) if signed else 1)
        fields += filtered((canvas.rng.random(canvas.shape) < rate) * strengths, fft.rfft2(shape))
    return still(fields, radius=radius)


def streaks(canvas: Canvas) -> Scene:
    """Thin, straight or curved strokes, which add up or cover one another."""
    length, width = canvas.length(3, 8), canvas.uniform(0.7, 1.5)
    curvature, adding = canvas.pick({0.0: 1, 0.6: 1}) / length, canvas.chance(0.5)
    disorder, spread = canvas.pick({0.25: 1, 3.0: 2}), canvas.uniform(0, 0.5)
    fields = np.zeros(canvas.shape, np.float32)
    number = canvas.log_uniform(0.04, 0.2) * canvas.side**2 / (length * width)
    for window, along, across in _windows(canvas, number, 1.6 * length + 2, disorder):
        across = across - curvature * _each(canvas.rng.normal(size=canvas.count)) * along**2 / 2
        stroke = np.exp(-((along / length) ** 4) - 0.5 * (across / width) ** 2)
        stroke *= _each(canvas.rng.lognormal(0, spread, canvas.count))
        fields[window] = fields[window] + stroke if adding else np.maximum(fields[window], stroke)
    return still(fields, length=length)


def dead_leaves(canvas: Canvas) -> Scene:
    """Flat or shaded discs, ellipses and boxes that hide one another."""
    smallest, ratio = canvas.length(2.2, 4.5), canvas.uniform(1.2, 3)
    corner, aspect = canvas.pick({2: 3, 6: 1}), canvas.pick({1.0: 2, 0.55: 1})
    shading, edge = canvas.pick({0.0: 2, 0.7: 1}), canvas.uniform(0.2, 0.6)
    fields = np.zeros((2, *canvas.shape), np.float32)
    number = canvas.log_uniform(0.15, 0.9) * canvas.side**2 / (smallest**2 * ratio)
    for window, along, across in _windows(canvas, number, smallest * ratio + 3, canvas.pick({0: 1, 3: 3})):
        radius = _each(smallest * ratio ** (canvas.rng.random(canvas.count) ** 2))
        distance = (np.abs(along) ** corner + np.abs(across / aspect) ** corner) ** (1 / corner)
        cover = special.expit((radius - distance) / edge)
        for layer in fields:
            tone = _each(canvas.rng.normal(size=canvas.count)) + shading * along / radius
            layer[window] += cover * (tone - layer[window])
    return still(fields[0], 0.6 * fields[0] + 0.8 * fields[1], radius=smallest)


def craters(canvas: Canvas) -> Scene:
    """Bowls with raised rims, each of which erases what lay beneath it."""
    smallest, ratio, rim = canvas.length(2.5, 4), canvas.uniform(1.2, 2.2), canvas.uniform(0.3, 1)
    fields = np.zeros(canvas.shape, np.float32)
    number = canvas.log_uniform(0.08, 0.4) * canvas.side**2 / (smallest**2 * ratio)
    for window, along, across in _windows(canvas, number, 1.8 * smallest * ratio, 0):
        r = np.hypot(along, across) / _each(smallest * ratio ** canvas.rng.random(canvas.count))
        profile = rim * np.exp(-(((r - 1) / 0.3) ** 2)) - np.maximum(1 - r**2, 0)
        fields[window] = fields[window] * special.expit(8 * (r - 1)) + profile
    return still(fields, radius=smallest)


def cells(canvas: Canvas) -> Scene:
    """A Voronoi tiling, seen as walls, domes, cushions or flat tones."""
    spacing, width = canvas.length(6, 13), canvas.uniform(0.8, 2)
    nearest, second, tone = _neighbours(canvas, spacing)
    gap = second - nearest
    views = [
        np.exp(-((gap / (1.5 * width)) ** 2)),
        -((nearest / spacing) ** canvas.uniform(1, 2)),
        np.tanh(gap / (3 * width)) * np.exp(canvas.uniform(0, 0.4) * tone),
        tone,
    ]
    radius = canvas.uniform(0.4, 0.9)
    return still(*(canvas.blurred(views[i], radius) for i in canvas.rng.permutation(4)[:3]), spacing=spacing)


def droplets(canvas: Canvas) -> Scene:
    """Round drops of varied size that keep apart, with flat or domed tops."""
    spacing, filling = canvas.length(7, 14), canvas.uniform(0.22, 0.45)
    nearest, second, size = _neighbours(canvas, spacing)
    radius = filling * spacing * np.exp(canvas.uniform(0.05, 0.35) * size)
    depth = np.minimum(radius - nearest, (second - nearest) / 2 - canvas.uniform(0.5, 1))
    fields = special.expit(depth / canvas.uniform(0.25, 0.7))
    if canvas.chance(0.3):
        fields = fields * np.sqrt(np.maximum(radius**2 - nearest**2, 0) + 1)
    return still(canvas.blurred(fields, canvas.uniform(0.3, 0.7)), spacing=spacing)


def _each(values: np.ndarray) -> np.ndarray:
    """One value for each field, ready to broadcast over y and x."""
    return values.astype(np.float32)[:, None, None]


def _windows(
    canvas: Canvas, number: float, reach: float, disorder: float
) -> Iterator[tuple[tuple[np.ndarray, ...], np.ndarray, np.ndarray]]:
    """Place `number` objects in every field. Yields the cells around one, and their turned coordinates."""
    half = min(int(reach) + 1, canvas.side // 2)
    offsets, direction = np.arange(-half, half), canvas.uniform(0, np.pi) * (disorder > 0)
    index = np.arange(canvas.count)[:, None, None]
    for _ in range(max(round(number), 3)):
        row, column = canvas.rng.integers(canvas.side, size=(2, canvas.count, 1, 1))
        y = offsets.astype(np.float32)[:, None] + _each(canvas.rng.random(canvas.count))
        x = offsets.astype(np.float32) + _each(canvas.rng.random(canvas.count))
        angle = _each(direction + disorder * canvas.rng.normal(size=canvas.count))
        window = index, (row + offsets[:, None]) % canvas.side, (column + offsets) % canvas.side
        yield window, np.cos(angle) * x + np.sin(angle) * y, np.cos(angle) * y - np.sin(angle) * x


def _neighbours(canvas: Canvas, spacing: float) -> np.ndarray:
    """Each cell's distances to its two nearest seeds, and a normal number that belongs to the nearest."""
    side, number = canvas.side, max(round((canvas.side / spacing) ** 2), 5)
    repulsions, bend = canvas.pick({0: 1, 2: 1, 8: 2}), canvas.pick({0.0: 2, 0.08: 1}) * spacing
    places = np.indices(canvas.shape[1:]) + bend * np.stack([canvas.smooth(2 * spacing) for _ in "yx"], 1)
    result = np.empty((3, canvas.count, side * side), np.float32)
    for index, place in enumerate(places):
        seeds = canvas.rng.uniform(0, side, (number, 2))
        for _ in range(repulsions):
            other = KDTree(seeds, boxsize=side).query(seeds, [2])[1][:, 0]
            away = (seeds - seeds[other] + side / 2) % side - side / 2
            distance = np.hypot(*away.T)[:, None]
            seeds = (seeds + 0.4 * away / distance * np.maximum(spacing - distance, 0)) % side
        distances, owners = KDTree(seeds, boxsize=side).query(place.reshape(2, -1).T, 2)
        result[:, index] = *distances.T, canvas.rng.normal(size=number)[owners[:, 0]]
    return result.reshape(3, *canvas.shape)
