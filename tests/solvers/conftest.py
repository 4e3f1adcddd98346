import numpy as np
import pytest
import torch

from fieldgen.solvers import _kernel


@pytest.fixture(params=["kernel", "torch", pytest.param("cuda", marks=pytest.mark.gpu)])
def solve(request, monkeypatch):
    """`solver.solve` for arrays, through each back end in turn."""
    if request.param == "torch":
        monkeypatch.setattr(_kernel, "supports", lambda grid: False)

    def run(solver, vorticity, *arguments, **options):
        if request.param != "cuda":
            return solver.solve(vorticity, *arguments, **options)
        return solver.solve(torch.tensor(vorticity, device="cuda"), *arguments, **options).cpu().numpy()

    return run


@pytest.fixture
def mesh():
    """The arrays y and x for a grid."""

    def make(shape, lengths=(2 * np.pi, 2 * np.pi)):
        axes = (np.arange(n) * length / n for n, length in zip(shape, lengths, strict=True))
        return np.meshgrid(*axes, indexing="ij")

    return make
