"""What run.json says of a model and of the families that it trains on."""

from collections.abc import Sequence
from typing import Any

from fieldgen.core.settings import Settings
from fieldgen.datasets import Family
from fieldgen.models import Layout, ScoreOperator


def describe_run(model: ScoreOperator, families: Sequence[Family], training: Settings) -> dict[str, Any]:
    """`family` sums several families up, so that what reads a run of one can read any."""
    parts = {"settings": model.settings, "layout": model.layout, "training": training}
    described = {"model": model.name} | {name: part.model_dump(mode="json") for name, part in parts.items()}
    if model.started_from:
        described["started_from"] = model.started_from
    each = [_describe_family(family) for family in families]
    if len(each) == 1:
        return described | {"family": each[0]}
    pooled = {name: _common([one[name] for one in each]) for name in ("variable", "units", "channels")}
    pooled["variable"] = pooled["variable"] or "fields"
    pooled["tasks"] = [name for one in each for name in one["tasks"]]
    for one, family in zip(each, families, strict=True):
        one["layout"] = Layout.of(family).model_dump(mode="json")
    return described | {"family": pooled, "families": each}


def channel_names(family: Family) -> list[str] | None:
    """Those of its first training task."""
    fields = family.split("train")[0].fields
    return [str(name) for name in fields["channel"].values] if "channel" in fields.coords else None


def _common(values: Sequence[Any]) -> Any:
    return values[0] if all(value == values[0] for value in values) else None


def _describe_family(family: Family) -> dict[str, Any]:
    tasks = family.split("train")
    return {
        "variable": str(tasks[0].fields.name),
        "units": tasks[0].fields.attrs.get("units"),
        "channels": channel_names(family),
        "tasks": [task.name for task in tasks],
        "specification": family.attrs["specification"],
    }
