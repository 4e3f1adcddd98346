"""`fieldgen train`."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter


def train(
    family: list[Path],
    /,
    *,
    out: Path,
    model: str | None = None,
    start_from: Annotated[Path | None, Parameter(name="--from")] = None,
    minutes: float | None = None,
    steps: int | None = None,
    seed: int | None = None,
    spec: Path | None = None,
    changes: Annotated[list[str] | None, Parameter(name="--set")] = None,
    device: str | None = None,
    tensorboard: bool = False,
    overwrite: bool = False,
) -> None:
    """Train a model on one family or several. Repeat the command to resume an interrupted run.

    Parameters
    ----------
    family
        Stores that `fieldgen build` wrote. Their tasks are pooled.
    out
        The folder for the run.
    model
        The model to train. By default readout, which is the shipped model's design.
    start_from
        A finished run to start from, or shipped. It gives the model, its settings and its weights.
    minutes
        Train for this long. With no budget given, ten minutes.
    steps
        Train for this many steps, in place of a time.
    seed
        Fixes the first weights, the episodes and the noise. By default 0.
    spec
        A TOML file of settings for the model and its training.
    changes
        One setting as NAME=VALUE, such as learning_rate=3e-3. May be repeated.
    device
        cpu or cuda. By default the best one present.
    tensorboard
        Also write loss curves and pictures for TensorBoard.
    overwrite
        Replace an existing run, once the new one is whole.
    """
    from fieldgen import training
    from fieldgen.core.settings import parse_assignments, read_toml

    settings = (read_toml(spec) if spec else {}) | parse_assignments(changes or [])
    training.train(
        family,
        out,
        model=model,
        start_from=start_from,
        minutes=minutes,
        steps=steps,
        seed=seed,
        settings=settings,
        device=device,
        tensorboard=tensorboard,
        overwrite=overwrite,
    )
    print(f"Wrote {out}")
