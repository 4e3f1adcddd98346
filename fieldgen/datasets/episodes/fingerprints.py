"""Tell whether a run was trained on a task, whatever the task is now called and however it is divided."""

from collections.abc import Iterable, Mapping
from hashlib import blake2b
from typing import Any

import numpy as np

from fieldgen.datasets.store.task import Task
from fieldgen.datasets.store.validation import fields_in_parts

_FIELDS_A_TASK = 8
"""More would find a smaller overlap between two tasks, and lengthen run.json."""


def fingerprint(fields: np.ndarray) -> str:
    """The least few hashes of a task's fields, which amount to a random choice among them."""
    return " ".join(sorted(_hashes(fields))[:_FIELDS_A_TASK])


def was_trained_on(task: Task, description: Mapping[str, Any]) -> bool:
    """Whether the task holds a field that the run with this run.json is known to have been trained on."""
    known = {digest for one in description.get("trained_on", ()) for digest in one.split()}
    return bool(known) and any(known & _hashes(part) for part in fields_in_parts(task))


def _hashes(fields: Iterable[np.ndarray]) -> set[str]:
    """Uniform fields, such as dry days, are left out, as unrelated tasks have them in common."""
    cells = (field.reshape(-1, field.shape[-2] * field.shape[-1]) for field in fields)
    varied = (field for field in cells if (np.fmax.reduce(field, 1) > np.fmin.reduce(field, 1)).any())
    return {
        blake2b(np.nan_to_num(field).astype("<f4").tobytes(), digest_size=6).hexdigest() for field in varied
    }
