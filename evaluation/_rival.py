"""The default model's rival: ICL DM under the recipe of Xu et al., with a tuned learning rate.

At the paper's width, half an hour on a CPU would buy a few hundred steps, so the U-Net is narrowed to about
the default's number of parameters. The paper's 32 queries a step come from 4 contexts, as the default's do.
"""

from pathlib import Path

import pandas as pd
from _claims import finished_run

from fieldgen.models.run_folder import RunFolder

MODEL = "icl-paper"
SETTINGS = {"widths": [16, 32, 64], "embedding": 64, "episodes": 4, "queries": 8}
RATES = (3e-4, 1e-3, 3e-3, 1e-2)


def validation_losses(family, work: Path, steps: int) -> pd.Series:
    """After a short run at each learning rate."""
    losses = {}
    for rate in RATES:
        run = rival_run(family, work / f"rate-{rate:g}", rate, steps=steps)
        losses[rate] = RunFolder(run).read_description()["result"]["validation_loss"]
    return pd.Series(losses)


def rival_run(family, out: Path, rate: float, **budget) -> Path:
    settings = {**SETTINGS, "learning_rate": rate}
    return finished_run(family, out, model=MODEL, settings=settings, **budget)
