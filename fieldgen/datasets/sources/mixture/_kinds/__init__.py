"""Every kind in the mixture, with its split and its share of that split's tasks.

A kind is a function from a canvas to a scene. Its group decides which tasks are cut from the scene.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from fieldgen.datasets.sources.mixture._canvas import Canvas, Scene
from fieldgen.datasets.sources.mixture._kinds import (
    composites,
    flows,
    motifs,
    objects,
    patterns,
    reactions,
    textures,
)

Group = Literal["flow", "pattern", "texture"]


@dataclass(frozen=True)
class Kind:
    draw: Callable[[Canvas], Scene]
    group: Group
    share: float
    split: str = "train"

    @property
    def name(self) -> str:
        return self.draw.__name__


KINDS = {
    kind.name: kind
    for kind in (
        Kind(flows.decaying_turbulence, "flow", 44),
        Kind(flows.vortices, "flow", 5),
        Kind(flows.forced_turbulence, "flow", 9),
        Kind(flows.kolmogorov_flow, "flow", 7),
        Kind(flows.beta_plane, "flow", 3),
        Kind(flows.passive_scalar, "flow", 4),
        Kind(flows.sqg, "flow", 4),
        Kind(flows.plumes, "flow", 3),
        Kind(patterns.band_equation, "pattern", 10),
        Kind(patterns.conserved_equation, "pattern", 9),
        Kind(patterns.gradient_equation, "pattern", 9),
        Kind(patterns.advective_equation, "pattern", 4),
        Kind(patterns.slope_equation, "pattern", 2.5),
        Kind(reactions.gray_scott, "pattern", 2),
        Kind(reactions.excitable, "pattern", 2),
        Kind(textures.gaussian, "texture", 2),
        Kind(textures.mapped, "texture", 3),
        Kind(textures.warped, "texture", 3),
        Kind(textures.cascade, "texture", 2),
        Kind(textures.rain, "texture", 3.5),
        Kind(textures.fronts, "texture", 3),
        Kind(textures.filaments, "texture", 2.5),
        Kind(textures.shocks, "texture", 2),
        Kind(textures.waves, "texture", 1.5),
        Kind(textures.terrain, "texture", 1),
        Kind(textures.automaton, "texture", 4),
        Kind(objects.shot_noise, "texture", 3),
        Kind(objects.streaks, "texture", 1.5),
        Kind(objects.dead_leaves, "texture", 2.5),
        Kind(objects.cells, "texture", 3),
        Kind(objects.droplets, "texture", 2),
        Kind(motifs.sprites, "texture", 13),
        Kind(motifs.storms, "texture", 2),
        Kind(motifs.bands, "texture", 4),
        Kind(motifs.grains, "texture", 3),
        Kind(motifs.random_rule, "texture", 9),
        Kind(motifs.branches, "texture", 3),
        Kind(composites.layered, "texture", 4),
        Kind(composites.stirred, "texture", 3),
        Kind(flows.shear_layers, "flow", 1, "validation"),
        Kind(reactions.brusselator, "pattern", 1, "validation"),
        Kind(reactions.ginzburg_landau, "pattern", 1, "validation"),
        Kind(textures.caustics, "texture", 0.7, "validation"),
        Kind(objects.craters, "texture", 0.7, "validation"),
    )
}
