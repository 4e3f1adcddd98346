"""Choose the back end that advances a batch."""

import warnings
from collections.abc import Callable
from functools import partial

import numpy as np

from fieldgen.core.arrays import fft_for, like
from fieldgen.solvers._arrays import Fields, is_tracked, library_of, tracking
from fieldgen.solvers._pointwise import apply
from fieldgen.solvers._scheme import Problem


def advance(problem: Problem, fields: Fields, time: float) -> Fields:
    """Advance fields (batch, channel, y, x), by the kernel where it applies and by torch elsewhere."""
    fields = tracking(fields, problem.tensors.values())
    library, tracked = library_of(fields), any(map(is_tracked, (fields, *problem.tensors.values())))
    if library is np or (fields.device.type == "cpu" and not tracked):
        array = fields if library is np else fields.detach().numpy()
        if compiled := _compiled(problem, array.dtype):
            return library.asarray(compiled(array, time))

    import torch

    from fieldgen.solvers import _torch_backend

    if library is np:
        return _torch_backend.advance(problem, torch.from_numpy(fields.copy()), time).numpy()
    return _torch_backend.advance(problem, fields, time)


def tendency(problem: Problem, fields: Fields) -> Fields:
    """The right-hand side of the equation for fields (batch, channel, y, x), with nothing compiled."""
    fields = tracking(fields, problem.tensors.values())
    library, fft, shape = library_of(fields), fft_for(fields), problem.grid.shape
    linear, to_fields, constants, to_terms, forcing = (
        like(getattr(problem, name) if library is np else problem.with_gradient(name), fields)
        for name in ("linear", "to_fields", "constants", "to_terms", "forcing")
    )
    state = fft.rfftn(fields, axes=(-2, -1))
    inputs = fft.irfftn(library.einsum("fcyx,bcyx->fbyx", to_fields, state), s=shape, axes=(-2, -1))
    results = problem.program.run(list(inputs), list(constants), partial(apply, library))
    spectra = fft.rfftn(
        library.stack([library.broadcast_to(each, inputs[0].shape) for each in results]), axes=(-2, -1)
    )
    rate = linear * state + library.einsum("cryx,rbyx->bcyx", to_terms, spectra)
    rate = fft.irfftn(rate, s=shape, axes=(-2, -1)) + forcing
    return rate.astype(fields.dtype) if library is np else rate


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
