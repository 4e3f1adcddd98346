"""Settle what a call trains.

A value that the call gives outranks that of the unfinished run that it resumes, or of the run that it starts
from, and those outrank the defaults. So a default that has changed with a release does not stop a resumption.
"""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch

from fieldgen.core.errors import FieldgenError
from fieldgen.core.paths import PathLike
from fieldgen.core.settings import setting_name
from fieldgen.datasets import Family
from fieldgen.models import Layout, ScoreOperator, create_model, load_model
from fieldgen.models.registry import DEFAULT_MODEL, find_model
from fieldgen.models.run_folder import RunFolder, restore
from fieldgen.training._description import channel_names, describe_run
from fieldgen.training.settings import TrainingSettings

_DEFAULT_MINUTES = 10.0
_BUDGETS = {"minutes", "steps"}


@dataclass(frozen=True)
class Plan:
    """A model with its first weights, how to train it, and what run.json says of both."""

    operator: ScoreOperator
    training: TrainingSettings
    description: dict[str, Any]
    resumes: bool = False


def plan_run(
    families: Sequence[Family],
    folder: RunFolder,
    overwrite: bool,
    model: str | None,
    start_from: PathLike | None,
    settings: Mapping[str, Any],
    arguments: Mapping[str, Any],
) -> Plan:
    """Plan a new run, or the rest of an unfinished one in `folder`. This seeds torch's generator.

    With `overwrite`, unfinished work lends no settings, and is taken up only if it is this very run.
    """
    source = load_model(start_from) if start_from else None
    if source and model not in (None, source.name):
        raise FieldgenError(f"{start_from} holds the model {source.name}, not {model}. Leave out --model.")
    found = {} if overwrite else _read_unfinished(folder)
    model = source.name if source else model or found.get("model") or DEFAULT_MODEL
    stored = _values(found) if found.get("model") == model else {}
    asked = _asked(model, settings, arguments)
    inherited = {**source.settings.model_dump(), **source.further_training} if source else {}
    plan = _create(families, model, asked, inherited | stored)
    if not plan.operator.serves_any_layout:
        _check_one_layout(families, plan)
    if source:
        remedy = "Give fields with the channels and the kind of grid that it had, and keep its sizes."
        restore(plan.operator, source.state_dict(), "this family and these settings", remedy)
        plan.description["started_from"] = source.started_from
    if overwrite:
        if resumes := folder.is_unfinished and not _changed(folder.read_description(), plan.description):
            warnings.warn(f"Resuming the same training from {folder.path}.", stacklevel=3)
        return replace(plan, resumes=resumes)
    if not found:
        return plan
    if "started_from" in found:
        plan.description.setdefault("started_from", found["started_from"])  # The checkpoint has the weights.
    if changed := _changed(found, plan.description):
        others = _listed(stored, _values(plan.description))
        raise FieldgenError(
            f"{folder.path} holds an unfinished run that differs in its {' and '.join(changed)}"
            f"{others and f': it has {others}'}. Give it what it was started with to finish it, or pass "
            "--overwrite to discard it."
        )
    if kept := _listed(stored, _values(_create(families, model, asked, inherited).description)):
        warnings.warn(f"Resuming {folder.path} with what it was started with: {kept}.", stacklevel=3)
    return replace(plan, resumes=True)


def _changed(found: Mapping[str, Any], wanted: Mapping[str, Any]) -> list[str]:
    """The parts in which two descriptions differ, apart from what is only added when a run finishes."""
    first, second = (
        {
            **one,
            "family": {**one["family"], "spectral_shapes": None},
            "started_from": one.get("started_from", {}).get("checksum"),
        }
        for one in (found, wanted)
    )
    return [name for name in second if first.get(name) != second[name]]


def _check_one_layout(families: Sequence[Family], plan: Plan) -> None:
    """Refuse tasks whose channels or periodicity differ."""
    kinds: dict[str, str] = {}
    for family in families:
        names = channel_names(family) or ()
        for task in (task for task in family.tasks if task.split in ("train", "validation")):
            count = task.shape[0]
            channels = (
                f"the channels {', '.join(names)}" if len(names) == count > 1 else f"{count} channel(s)"
            )
            kind = f"{'periodic' if task.periodic else 'not periodic'} with {channels}"
            kinds.setdefault(kind, f"task {task.name} of {family.path} is {kind}")
    limit = f"The model {plan.operator.name} serves only one kind of field"
    if len(kinds) > 1:
        found = ", and ".join(list(kinds.values())[:2])
        raise FieldgenError(f"{limit}, but {found}. Train a run for each, or pass --model readout.")
    if plan.training.vary_tasks:
        raise FieldgenError(f"{limit}, and vary_tasks makes others. Leave it out, or pass --model readout.")


def _read_unfinished(folder: RunFolder) -> dict[str, Any]:
    """The description of a run with work to take up, completed by any settings that are newer than it."""
    if not folder.is_unfinished:
        return {}
    found = folder.read_description()
    operator = folder.untrained(found)
    parts = {
        "settings": operator.settings,
        "layout": operator.layout,
        "training": TrainingSettings.parse({**find_model(operator.name).training, **found["training"]}),
    }
    return found | {name: part.model_dump(mode="json") for name, part in parts.items()}


def _asked(model: str, settings: Mapping[str, Any], arguments: Mapping[str, Any]) -> dict[str, Any]:
    """The values that the call gives. Arguments outrank settings."""
    known = [*TrainingSettings.model_fields, *find_model(model).operator.settings_type.model_fields]
    return _over({setting_name(key, known): value for key, value in settings.items()}, arguments)


def _over(lower: Mapping[str, Any], higher: Mapping[str, Any]) -> dict[str, Any]:
    """A budget of either kind replaces one of the other."""
    return {**lower, **dict.fromkeys(_BUDGETS if _BUDGETS & higher.keys() else ()), **higher}


def _create(
    families: Sequence[Family], model: str, asked: Mapping[str, Any], earlier: Mapping[str, Any]
) -> Plan:
    values = _over(_over(find_model(model).training, earlier), asked)
    if all(values.get(name) is None for name in _BUDGETS):
        values["minutes"] = _DEFAULT_MINUTES
    training = TrainingSettings.parse(
        {name: values.pop(name) for name in TrainingSettings.model_fields if name in values}
    )
    torch.default_generator.manual_seed(training.seed)
    operator = create_model(model, Layout.of(*families), values)
    return Plan(operator, training, describe_run(operator, families, training))


def _values(description: Mapping[str, Any]) -> dict[str, Any]:
    return {**description["settings"], **description["training"]}


def _listed(values: Mapping[str, Any], others: Mapping[str, Any]) -> str:
    """Those of `values` that differ from `others`."""
    return ", ".join(
        f"{name}={value}" for name, value in values.items() if value not in (None, others.get(name))
    )
