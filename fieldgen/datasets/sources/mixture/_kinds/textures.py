"""Gaussian fields passed through maps, warps, products and thresholds."""

from collections.abc import Callable

import numpy as np
from scipy import ndimage, special

from fieldgen.datasets.sources.mixture._canvas import Canvas, Scene, filtered, random_map, standardised, still


def gaussian(canvas: Canvas) -> Scene:
    """Two correlated Gaussian fields."""
    first, link = canvas.source(5, 32)(), canvas.uniform(-0.95, 0.95)
    return still(first, link * first + (1 - link**2) ** 0.5 * canvas.source(5, 32)())


def mapped(canvas: Canvas) -> Scene:
    """Gaussian fields through one pointwise map, or through two with a filter between them."""
    fields = random_map(canvas)(canvas.source(8, 18)())
    if canvas.chance(0.6):
        fields = fields - canvas.uniform(0.5, 1) * canvas.blurred(fields, canvas.length(1.5, 4))
        fields = random_map(canvas)(standardised(canvas.blurred(fields, canvas.uniform(0.6, 1.5))))
    return still(fields)


def warped(canvas: Canvas) -> Scene:
    """A smooth or two-toned dye, stirred by a few random displacements."""
    wavelength = canvas.length(12, 24)
    dye = displaced(canvas, canvas.smooth(canvas.length(16, 36)), wavelength, canvas.uniform(0.09, 0.2))
    if canvas.chance(0.5):
        dye = random_map(canvas)(dye)
    return still(canvas.blurred(dye, canvas.uniform(0.4, 0.8)), wavelength=wavelength)


def cascade(canvas: Canvas) -> Scene:
    """Intermittent fields: a lognormal envelope, alone or times finer Gaussian fields."""
    envelope = canvas.rough(canvas.length(16, 40), canvas.uniform(1.3, 3), canvas.stretch())
    fields = np.exp(canvas.uniform(0.5, 1.1) * envelope)
    if canvas.chance(0.7):
        fields = fields * canvas.source(5, 10)()
    if canvas.chance(0.4):
        fields = filtered(fields, (canvas.k + 0.2) ** -canvas.uniform(0.3, 1.2))
    return still(fields, envelope)


def rain(canvas: Canvas) -> Scene:
    """Showers inside larger systems, and exact zeros between them. The moisture is a second component."""
    stretch, wet = canvas.stretch(0.6, 3.5), canvas.uniform(0.15, 0.75)
    moisture = canvas.rough(canvas.length(16, 50), canvas.uniform(2, 3.5), stretch)
    showers = canvas.rough(canvas.length(5, 12), canvas.uniform(1.5, 3), stretch)
    excess = standardised(moisture + canvas.uniform(0.2, 0.9) * showers) + special.ndtri(wet)
    rate = np.maximum(excess, 0) ** canvas.uniform(1, 2) * np.exp(canvas.uniform(0, 0.6) * showers)
    return still(rate, moisture, wet_share=wet)


def fronts(canvas: Canvas) -> Scene:
    """Sharp steps along contours, with plateaus or ramps between them."""
    source, width, ramp = _contours(canvas), canvas.uniform(0.5, 1.5), canvas.uniform(-1.5, 0.8)
    fields = np.zeros(canvas.shape, np.float32)
    for _ in range(canvas.rng.integers(1, 4)):
        level = source() - canvas.uniform(-0.7, 0.7)
        fields += np.tanh(_distance_to_zero(canvas, level) / width) + ramp * np.tanh(level / 2)
    return still(fields + canvas.log_uniform(0.01, 0.3) * canvas.source()(), width=width)


def filaments(canvas: Canvas) -> Scene:
    """Thin ridges along contours, of steady or varying strength."""
    source, width, variation = _contours(canvas), canvas.uniform(0.8, 2), canvas.uniform(0, 0.8)
    signed, fields = canvas.chance(0.3), np.zeros(canvas.shape, np.float32)
    for _ in range(canvas.rng.integers(1, 3)):
        ridge = 1 / np.cosh(np.clip(_distance_to_zero(canvas, source()) / width, -8, 8)) ** 2
        fields += ridge * (source() if signed else np.exp(variation * source()))
    return still(fields, width=width)


def shocks(canvas: Canvas) -> Scene:
    """Burgers' equation by the Hopf–Cole transform: domes that meet in creases, or their slope."""
    radius, contrast = canvas.length(1.3, 3), canvas.uniform(2.5, 7)
    heights = contrast * canvas.smooth(canvas.length(6, 14), canvas.stretch()).astype(float)
    spread = ndimage.gaussian_filter(np.exp(heights), (0, radius, radius), mode="wrap", truncate=6)
    potential = np.log(spread)
    slope_y, slope_x = (np.roll(potential, -1, axis) - np.roll(potential, 1, axis) for axis in (1, 2))
    return still(*((potential, slope_x, slope_y) if canvas.chance(0.6) else (slope_x, slope_y, potential)))


def waves(canvas: Canvas) -> Scene:
    """Bent wave trains with lopsided crests, in packets or everywhere."""
    wavelength, bend = canvas.length(6, 14), canvas.uniform(0.5, 2)
    angle = canvas.uniform(0, np.pi) + canvas.pick({0.1: 1, 3.0: 1}) * canvas.rng.normal(size=canvas.count)
    y, x = np.indices(canvas.shape)[1:] * (2 * np.pi / canvas.side)
    crests = np.round(canvas.side / wavelength * np.array([np.sin(angle), np.cos(angle)]))[..., None, None]
    phase = crests[0] * y + crests[1] * x + canvas.rng.uniform(0, 2 * np.pi, (canvas.count, 1, 1))
    phase += bend * canvas.smooth(3.5 * wavelength)
    profile = np.cos(phase) + canvas.uniform(0, 0.5) * np.cos(2 * phase + canvas.uniform(0, 2 * np.pi))
    envelope = special.expit(canvas.uniform(0, 3) * canvas.smooth(3 * wavelength))
    return still(
        profile * envelope + canvas.log_uniform(0.01, 0.3) * canvas.source()(), wavelength=wavelength
    )


def terrain(canvas: Canvas) -> Scene:
    """Creases at several scales, with the finer ones strongest on high ground."""
    wavelength, stretch, decay = canvas.length(20, 40), canvas.stretch(), canvas.uniform(0.3, 0.6)
    fields, weight = np.zeros(canvas.shape, np.float32), np.ones(canvas.shape, np.float32)
    while wavelength > 6:
        ridge = np.exp(-np.hypot(canvas.smooth(wavelength, stretch), 2 / wavelength))
        fields += weight * ridge
        wavelength, weight = wavelength / 2, 2 * decay * weight * ridge
    return still(fields)


def automaton(canvas: Canvas) -> Scene:
    """Noise that is filtered and squashed again and again: domains, labyrinths, spots and worms."""
    wavelength, bias = canvas.length(6, 14), canvas.uniform(0, 0.7) * canvas.chance(0.7)
    q = canvas.wavenumbers(canvas.stretch(0.25, 1.5)) * wavelength / (2 * np.pi)
    inhibition, gain = canvas.pick({0.0: 1, 0.7: 1, 1.0: 2}), canvas.log_uniform(1, 4)
    kernel = np.exp(-0.4 * q**2) - inhibition * np.exp(-canvas.uniform(0.8, 3) * q**2)
    fields = canvas.noise()
    for _ in range(round(canvas.log_uniform(3, 25 if inhibition else 6))):
        drive = standardised(filtered(fields, kernel * (q > 0)))
        fields = np.tanh(gain * (drive - bias))
    return still(canvas.blurred(fields, canvas.uniform(0, 0.7)), drive, wavelength=wavelength)


def caustics(canvas: Canvas) -> Scene:
    """The density of an even sheet of matter that has slid down a random potential."""
    wavelength, focus = canvas.length(14, 26), canvas.uniform(0.6, 1.4)
    along_x, along_y = canvas.gradient(canvas.smooth(wavelength, canvas.stretch()))
    step = focus / canvas.gradient(along_x)[0].std()
    index, y, x = np.indices(canvas.shape)
    density = np.zeros(canvas.shape, np.float32)
    for start_y, start_x in np.indices((3, 3)).reshape(2, -1).T / 3:
        ends = (
            np.round(cell + start + step * _at(slope, y + start_y, x + start_x)).astype(int) % canvas.side
            for cell, start, slope in ((y, start_y, along_y), (x, start_x, along_x))
        )
        np.add.at(density, (index, *ends), 1 / 9)
    return still(canvas.blurred(density, canvas.uniform(0.7, 1.1)), wavelength=wavelength)


def displaced(canvas: Canvas, fields: np.ndarray, wavelength: float, strength: float) -> np.ndarray:
    """Fields after up to three random displacements, each of about `strength` wavelengths."""
    swirling, stretch = canvas.chance(0.7), canvas.stretch()
    y, x = np.indices(canvas.shape, np.float32)[1:]
    for _ in range(canvas.rng.integers(1, 4)):
        along_x, along_y = canvas.gradient(canvas.smooth(1.5 * wavelength, stretch))
        step = strength * wavelength / along_x.std() / 2
        moves = (along_x, -along_y) if swirling else (0.7 * along_y, 0.7 * along_x)
        for _ in range(2):
            y, x = y + step * _at(moves[0], y, x), x + step * _at(moves[1], y, x)
    return _at(fields, y, x)


def _contours(canvas: Canvas) -> Callable[[], np.ndarray]:
    """A function that draws Gaussian fields whose contours are smooth curves."""
    wavelength, stretch = canvas.length(8, 18), canvas.stretch()
    return lambda: canvas.blurred(canvas.rough(1.5 * wavelength, 3, stretch), wavelength / 10)


def _distance_to_zero(canvas: Canvas, fields: np.ndarray) -> np.ndarray:
    """Roughly the signed distance to the nearest zero contour."""
    slope = np.hypot(*canvas.gradient(fields))
    return fields / np.hypot(slope, 0.7 * slope.mean())


def _at(fields: np.ndarray, y: np.ndarray, x: np.ndarray) -> np.ndarray:
    """Each periodic field, interpolated at its own positions."""
    return np.stack(
        [
            ndimage.map_coordinates(field, position, order=1, mode="grid-wrap")
            for field, *position in zip(fields, y, x, strict=True)
        ]
    )
