"""`fieldgen train`."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter


def train(
    family: Path,
    /,
    *,
    out: Path,
    model: str = "whitened",
    minutes: float | None = None,
    steps: int | None = None,
    seed: int | None = None,
    spec: Path | None = None,
    changes: Annotated[list[str] | None, Parameter(name="--set")] = None,
    device: str | None = None,
    tensorboard: bool = False,
    overwrite: bool = False,
) -> None:
    """Train a model on a family. Repeat the command to resume an interrupted run.

    Parameters
    ----------
    family
        A store that `fieldgen build` wrote.
    out
        The folder for the run.
    model
        The model to train.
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
        Replace an existing run.
    """
    from fieldgen import training
    from fieldgen._settings import parse_assignments, read_toml

    settings = (read_toml(spec) if spec else {}) | parse_assignments(changes or [])
    training.train(
        family,
        out,
        model=model,
        minutes=minutes,
        steps=steps,
        seed=seed,
        settings=settings,
        device=device,
        tensorboard=tensorboard,
        overwrite=overwrite,
    )
    print(f"Wrote {out}")
