"""Turn a trained model into a finished run."""

from collections.abc import Mapping
from typing import Any

from fieldgen import __version__
from fieldgen.core.errors import FieldgenError
from fieldgen.core.outputs import Output
from fieldgen.core.paths import PathLike
from fieldgen.datasets import Episodes
from fieldgen.datasets.episodes.fingerprints import fingerprint
from fieldgen.models import Layout, ScoreOperator
from fieldgen.models.frames import spectral_shape
from fieldgen.models.registry import MODELS
from fieldgen.models.run_folder import RunFolder
from fieldgen.training._description import describe_run


def save_run(
    model: ScoreOperator, episodes: Episodes, out: PathLike, *, seconds: float = 0, overwrite: bool = False
) -> None:
    """Write a model that your own loop trained on `episodes`, for `seconds`, as a run for every command."""
    if model.name not in MODELS:
        raise FieldgenError(
            f"The model {model.name} has no registered name, so its run could not be loaded. Call "
            f"`register(NAME, {model.name})`, and set `model.name = NAME`."
        )
    output = Output(out, "run", overwrite, [family.path for family in episodes.families])
    description = describe_run(model, episodes.families, episodes.settings)
    device = next((weight.device.type for weight in model.parameters()), "cpu")
    result = {"steps": len(episodes), "seconds": seconds, "device": device}
    with output.locked():
        folder = RunFolder(output.path)
        folder.complete_replacement()
        with folder.replaced_by(folder.workplace(overwrite)) as work:
            work.start(description)
            work.finish(model, with_result(description, episodes, result))


def with_result(
    description: Mapping[str, Any], episodes: Episodes, result: Mapping[str, Any]
) -> dict[str, Any]:
    """Add the tasks' spectra and fingerprints, and the result, which counts the runs that it continued."""
    layout, earlier = Layout.parse(description["layout"]), dict(description.get("started_from", {}))
    shapes, fingerprints = [], list(earlier.pop("trained_on", []))
    for task, fields in zip(episodes.tasks, episodes.examples, strict=True):
        fingerprints.append(fingerprint(fields.numpy()))
        if (task.shape[0], task.periodic) == (layout.channels, layout.periodic):
            shapes.append(spectral_shape(fields[None], layout)[0].tolist())
    totals = {name: earlier.get(name, 0) + result[name] for name in ("steps", "seconds")}
    return {
        **description,
        **({"started_from": earlier} if earlier else {}),
        "family": {**description["family"], "spectral_shapes": shapes},
        "result": {**result, **totals, "created_by": f"fieldgen {__version__}"},
        "trained_on": list(dict.fromkeys(fingerprints)),
    }
