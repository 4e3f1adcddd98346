"""Choose the back end that advances a batch."""

import numpy as np

from fieldgen.solvers._arrays import Fields, is_tracked, library_of
from fieldgen.solvers._scheme import Problem


def advance(problem: Problem, fields: Fields, time: float) -> Fields:
    """Advance fields (batch, channel, y, x), by the kernel where it applies and by torch elsewhere."""
    from fieldgen.solvers import _kernel

    library = library_of(fields)
    if _kernel.supports(problem):
        if library is np:
            return _kernel.advance(problem, fields, time)
        if fields.device.type == "cpu" and not is_tracked(fields):
            return library.from_numpy(_kernel.advance(problem, fields.detach().numpy(), time))

    import torch

    from fieldgen.solvers import _torch_backend

    if library is np:
        return _torch_backend.advance(problem, torch.from_numpy(fields.copy()), time).numpy()
    return _torch_backend.advance(problem, fields, time)
