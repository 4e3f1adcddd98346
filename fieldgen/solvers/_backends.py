"""Choose the back end that advances a batch."""

import warnings
from collections.abc import Callable
from functools import partial

import numpy as np

from fieldgen.solvers._arrays import Fields, is_tracked, library_of
from fieldgen.solvers._scheme import Problem


def advance(problem: Problem, fields: Fields, time: float) -> Fields:
    """Advance fields (batch, channel, y, x), by the kernel where it applies and by torch elsewhere."""
    library = library_of(fields)
    if library is np or (fields.device.type == "cpu" and not is_tracked(fields)):
        array = fields if library is np else fields.detach().numpy()
        if compiled := _compiled(problem, array.dtype):
            return library.asarray(compiled(array, time))

    import torch

    from fieldgen.solvers import _torch_backend

    if library is np:
        return _torch_backend.advance(problem, torch.from_numpy(fields.copy()), time).numpy()
    return _torch_backend.advance(problem, fields, time)


def _compiled(problem: Problem, dtype: np.dtype) -> Callable[[np.ndarray, float], np.ndarray] | None:
    try:
        from fieldgen.solvers import _kernel

        if _kernel.supports(problem.grid):
            return partial(_kernel.advance, _kernel.prepare(problem, dtype), problem)
    except Exception as error:  # A broken or refused compiler fails in many ways, and torch needs none.
        warnings.warn(
            f"The compiled solver is unavailable ({type(error).__name__}: {error}), so torch takes over, "
            "several times slower. Reinstalling llvmlite may mend it.",
            stacklevel=4,
        )
    return None
