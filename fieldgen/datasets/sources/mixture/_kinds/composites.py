"""Fields made from those of other kinds, so that no short list of looks covers the mixture."""

import numpy as np
from scipy import special

from fieldgen.datasets.sources.mixture._canvas import Canvas, Scene, random_map, standardised, still
from fieldgen.datasets.sources.mixture._kinds import motifs, objects, textures

_PARTS = {
    motifs.sprites: 4,
    motifs.bands: 1.5,
    motifs.grains: 1,
    motifs.branches: 1,
    motifs.random_rule: 1.5,
    objects.shot_noise: 1,
    objects.streaks: 0.5,
    objects.cells: 1.5,
    objects.droplets: 1,
    textures.automaton: 1.5,
    textures.waves: 1,
    textures.shocks: 0.5,
}


def layered(canvas: Canvas) -> Scene:
    """Two kinds, added, laid one over the other, each in its own regions, or one setting the other's size."""
    first, second, share = _part(canvas), _part(canvas), canvas.log_uniform(0.2, 1)
    regions = special.expit(canvas.uniform(2, 8) * canvas.smooth(canvas.length(24, 48)))
    ways = {
        lambda: first + share * second: 1,
        lambda: np.logaddexp(4 * first, 4 * share * second): 1,
        lambda: regions * first + (1 - regions) * share * second: 1,
        lambda: first + share * second * special.expit(4 * first): 1,
    }
    return still(canvas.pick(ways)(), second)


def stirred(canvas: Canvas) -> Scene:
    """One kind, bent by a smooth flow, and perhaps seen through a pointwise map."""
    wavelength = canvas.length(14, 30)
    fields = textures.displaced(canvas, _part(canvas), wavelength, canvas.uniform(0.03, 0.1))
    fields = random_map(canvas)(fields) if canvas.chance(0.3) else fields
    return still(canvas.blurred(fields, canvas.uniform(0.4, 0.8)), wavelength=wavelength)


def _part(canvas: Canvas) -> np.ndarray:
    return standardised(canvas.pick(_PARTS)(canvas).states[-1, :, 0])
