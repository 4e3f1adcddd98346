"""Equations that a user writes: what they may hold, how faults are named, and a broken compiler."""

import sys

import numpy as np
import pytest

from fieldgen import FieldgenError, solvers
from fieldgen.solvers import Equation, NavierStokes2D, _kernel, equations, random_vorticity

FLOW = random_vorticity((16, 24), seed=0)
RANDOM = np.random.default_rng(0)
HEAT = {"linear": lambda k: -k.squared, "pointwise": lambda u: u * u, "longest_step": 0.1}


def test_every_allowed_function_gives_what_numpy_gives(solve):
    def pointwise(u):
        waves = np.sin(u) * np.cos(2 * u) - np.tanh(u) / (3 + u**2) + np.exp(-u) + np.log(abs(u))
        return waves + np.sqrt(1 + u) + np.minimum(u, 0.4) * np.maximum(0.5, u) + u**1.5 + 2**u

    equation, levels = Equation(linear=lambda k: 0, pointwise=pointwise), np.array([0.3, 0.7])[:, None, None]
    final = solve(equation, levels * np.ones(FLOW.shape), 1e-7, dt=1e-7)
    np.testing.assert_allclose((final - levels) / 1e-7, pointwise(levels) * np.ones(FLOW.shape), rtol=1e-5)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"linear": lambda k: k.x}, "needs its factor 1j"),
        ({"linear": lambda k: 1 / k.squared}, "k.inverse_squared"),
        ({"linear": lambda k: [0, 0]}, r"returns 2 value\(s\) for 1 channel"),
        ({"linear": lambda k: k.squared}, "too coarse"),
        ({"linear": -1.0}, "must be a function of the wavenumbers"),
        ({"inputs": lambda k, u: u * u}, "inputs is not linear"),
        ({"pointwise": lambda u, v: u * v}, "cannot be called with 1 argument"),
        ({"pointwise": lambda u: np.arctan(u)}, "np.arctan is not available"),
        ({"pointwise": lambda u: u if u else 0}, "cannot decide an `if`"),
        ({"pointwise": lambda u: 1j * u}, "no finite real number"),
        ({"pointwise": lambda u: u * RANDOM.normal()}, "would stay frozen. For noise"),
        ({"pointwise": lambda u: u + RANDOM.normal(size=FLOW.shape)}, "RandomForcing"),
        ({"channels": {"u": "vector"}}, "Map each name to one of scalar"),
        ({"advects": True}, "must begin with the velocity"),
        ({"longest_step": None}, "Nothing sets the step"),
    ],
)
def test_a_fault_in_an_equation_is_named(change, message):
    with pytest.raises(FieldgenError, match=message):
        Equation(**HEAT | change).solve(FLOW, 1)


def test_a_state_without_its_channels_is_named():
    with pytest.raises(FieldgenError, match="the 2 channels substrate, activator"):
        equations.gray_scott().solve(FLOW, 1)


@pytest.mark.parametrize("fault", ["import", "compilation"])
def test_torch_takes_over_from_a_broken_kernel_with_a_warning(monkeypatch, fault):
    def refuse(*_):
        raise OSError("cannot allocate executable memory")

    expected = NavierStokes2D().solve(FLOW, 0.2)
    if fault == "import":
        monkeypatch.delattr(solvers, "_kernel")
        monkeypatch.setitem(sys.modules, "fieldgen.solvers._kernel", None)
    else:
        monkeypatch.setattr(_kernel, "prepare", refuse)
    with pytest.warns(UserWarning, match="(ModuleNotFoundError|executable memory).* torch takes over"):
        final = NavierStokes2D().solve(FLOW, 0.2)
    assert isinstance(final, np.ndarray)
    np.testing.assert_allclose(final, expected, atol=1e-12)
