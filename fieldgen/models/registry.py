"""Models by name, and the way to add a model, a frame, a reader, a backbone or a recipe."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from fieldgen.core.errors import FieldgenError
from fieldgen.diffusion import RECIPES, Recipe
from fieldgen.models._base import Frame, Layout, ScoreOperator
from fieldgen.models._network import NetworkOperator
from fieldgen.models._parts import Backbone, Reader
from fieldgen.models._plugins import choose
from fieldgen.models.backbones import BACKBONES
from fieldgen.models.frames import FRAMES
from fieldgen.models.papers.estimators import GaussianOperator, KernelOperator, KernelTransformerOperator
from fieldgen.models.papers.score_layers import ScoreLayers
from fieldgen.models.readers import READERS
from fieldgen.models.readout.operator import ReadoutOperator
from fieldgen.models.whitened.operator import WhitenedOperator

DEFAULT_MODEL = "readout"


@dataclass(frozen=True)
class Model:
    """An operator, with the settings and the training settings that differ from the defaults."""

    operator: type[ScoreOperator]
    settings: Mapping[str, Any] = field(default_factory=dict)
    training: Mapping[str, Any] = field(default_factory=dict)


_IN_CONTEXT_READERS = {"icl": "maps", "cond": "set", "sno": "kernel-mean"}
_NARROW_UNET = {"backbone": "unet", "widths": (16, 32, 64), "depth": 1, "embedding": 64}
_PAPER = {**_NARROW_UNET, "widths": (64, 128, 256, 512), "embedding": 256, "recipe": "paper"}
_PAPER_TRAINING = {
    "optimiser": "adam",
    "learning_rate": 1e-4,
    "schedule": "constant",
    "episodes": 8,
    "queries": 4,
}
_TRANSFORMER = {"reader": "fields", "widths": (64,), "depth": 4, "embedding": 64}
_LAYER_TRAINING = {"optimiser": "adam", "learning_rate": 0.02, "queries": 16}
_READOUT_TRAINING = {
    "queries": 6,
    "context_sizes": (2, 4, 8, 8, 8, 16, 32),
    "usual_values": 32 * 32,
    "one_noise_level": True,
    # A large grid has one episode a step, whose noise swells the weights without bound unless they decay.
    "learning_rate": 0.002,
    "weight_decay": 0.3,
}

MODELS = {
    "whitened": Model(WhitenedOperator),
    "readout": Model(ReadoutOperator, {}, _READOUT_TRAINING),
    **{
        name: Model(NetworkOperator, {**_NARROW_UNET, "reader": reader})
        for name, reader in _IN_CONTEXT_READERS.items()
    },
    **{
        f"{name}-paper": Model(NetworkOperator, {**_PAPER, "reader": reader}, _PAPER_TRAINING)
        for name, reader in _IN_CONTEXT_READERS.items()
    },
    "kernel": Model(KernelOperator),
    "kernel-transformer": Model(KernelTransformerOperator),
    "gaussian": Model(GaussianOperator),
    "score-layers": Model(ScoreLayers, {}, _LAYER_TRAINING),
    "witness": Model(ScoreLayers, {"witnesses": 64}, _LAYER_TRAINING),
    "anisotropic": Model(ScoreLayers, {"witnesses": 64, "anisotropic": True}, _LAYER_TRAINING),
    **{
        name: Model(NetworkOperator, {**_TRANSFORMER, "backbone": name})
        for name in ("aot-mssa", "aot-mhsa", "rt")
    },
}

_TABLES: dict[type, dict[str, Any]] = {
    ScoreOperator: MODELS,
    Frame: FRAMES,
    Reader: READERS,
    Backbone: BACKBONES,
    Recipe: RECIPES,
}
_BUILT_IN = {kind: set(table) for kind, table in _TABLES.items()}


def register(
    name: str,
    part: type[ScoreOperator | Frame | Reader | Backbone | Recipe],
    *,
    settings: Mapping[str, Any] | None = None,
    training: Mapping[str, Any] | None = None,
) -> None:
    """Make a subclass of ScoreOperator, Frame, Reader, Backbone or Recipe available under `name`.

    A model may come with `settings` and `training` settings that replace the defaults. The command line
    finds a name through `--plugin FILE`, or through the entry-point group `fieldgen.models`.
    """
    kind = next((kind for kind in _TABLES if isinstance(part, type) and issubclass(part, kind)), None)
    if kind is None:
        kinds = ", ".join(kind.__name__ for kind in _TABLES)
        raise FieldgenError(f"Cannot register {part!r}. Give a subclass of one of: {kinds}.")
    if name in _BUILT_IN[kind]:
        raise FieldgenError(
            f"{name!r} is one of fieldgen's own names, and saved runs rely on it. Choose another."
        )
    if issubclass(part, ScoreOperator):
        MODELS[name] = Model(part, dict(settings or {}), dict(training or {}))
    elif settings or training:
        raise FieldgenError(f"Only a model has settings, and {name!r} is a {kind.__name__}. Leave them out.")
    else:
        _TABLES[kind][name] = part() if issubclass(part, Recipe) else part


def find_model(name: str) -> Model:
    return choose("model", name, MODELS)


def create_model(name: str, layout: Layout, settings: Mapping[str, Any] | None = None) -> ScoreOperator:
    """An untrained model."""
    model = find_model(name)
    parsed = model.operator.settings_type.parse({**model.settings, **(settings or {})})
    try:
        operator = model.operator(layout, parsed)
    except (RuntimeError, MemoryError, TypeError) as error:
        # torch has no exception of its own for a tensor that is too large.
        if not isinstance(error, MemoryError) and not re.search(
            "allocate|overflow", str(error), re.IGNORECASE
        ):
            raise
        raise FieldgenError(f"The model is too large for this machine. Lower its sizes: {parsed}.") from None
    operator.name = name
    return operator
