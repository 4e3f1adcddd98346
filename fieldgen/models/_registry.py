"""Models by name."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from fieldgen._errors import unknown
from fieldgen.models._base import Layout, ScoreOperator
from fieldgen.models._whitened import WhitenedOperator

DEFAULT_MODEL = "whitened"


@dataclass(frozen=True)
class Model:
    """An operator, with the settings and the training settings that differ from the defaults."""

    operator: type[ScoreOperator]
    settings: Mapping[str, Any] = field(default_factory=dict)
    training: Mapping[str, Any] = field(default_factory=dict)


_MODELS = {DEFAULT_MODEL: Model(WhitenedOperator)}


def find_model(name: str) -> Model:
    if name not in _MODELS:
        raise unknown("model", name, _MODELS)
    return _MODELS[name]


def create_model(name: str, layout: Layout, settings: Mapping[str, Any] | None = None) -> ScoreOperator:
    """An untrained model."""
    model = find_model(name)
    return model.operator(layout, model.operator.settings_type.parse({**model.settings, **(settings or {})}))
