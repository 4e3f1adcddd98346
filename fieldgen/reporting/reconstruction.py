from pathlib import Path
from typing import Any

from fieldgen.reporting import judge_ensembles


def write_trial(trial: Any, folder: Path) -> list[str]:
    found = judge_ensembles(
        trial.ensembles, trial.truth, trial.pictures, notes=trial.notes, outline=trial.source
    )
    found.write_into(folder)
    return [str(found)]
