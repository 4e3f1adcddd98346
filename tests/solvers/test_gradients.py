"""Gradients with respect to physical parameters, against finite differences of the compiled solver."""

import numpy as np
import pytest
import torch

from fieldgen import FieldgenError
from fieldgen.solvers import Equation, NavierStokes2D, RandomForcing, equations, random_vorticity, resample

FLOW, OTHER = (resample(resample(random_vorticity((16, 24), seed=seed), 8), (16, 24)) for seed in (0, 1))
LENGTH = (20, 28)


def stirred(rate, amplitude, frequency):
    def mean(x, y, t):
        return amplitude * np.cos(2 * y) / (1 + frequency * t)

    return NavierStokes2D(forcing=RandomForcing(rate, (2, 4), interval=0.1, mean=mean))


def own(radius, flux, power):
    return Equation(
        linear=lambda k: np.where(k.norm > 2, -1, 0) * radius,
        inputs=lambda k, u: u / (1 + radius * k.squared),
        pointwise=lambda u: (2 + np.tanh(u)) ** power,
        outputs=lambda k, result: flux * result * 1j * k.x - result / 10,
    )


# A parameter that is 0 still has a gradient.
CASES = {
    "navier_stokes": (
        lambda viscosity, drag, beta, force: NavierStokes2D(
            viscosity, drag, lambda x, y: force * np.cos(2 * y), beta=beta
        ),
        (0.02, 0.1, 0.0, 0.0),
        FLOW,
    ),
    "passive_scalar": (
        lambda diffusivity, gradient, force: equations.passive_scalar(
            0.02, diffusivity, 0, lambda x, y: [0, force * np.sin(x)], gradient=gradient
        ),
        (0.03, 1.0, 0.5),
        np.stack([FLOW, OTHER]),
    ),
    "sqg": (lambda a, b: equations.sqg(a, hyperdiffusivity=b), (0.02, 1e-3), FLOW / 2),
    "kuramoto_sivashinsky": (lambda a: equations.kuramoto_sivashinsky(a, length=LENGTH), (0.05,), FLOW / 2),
    "gray_scott": (
        lambda *rates: equations.gray_scott(*rates, length=(0.2, 0.3)),
        (0.04, 0.06),
        np.stack([0.5 + FLOW / 20, 0.3 + OTHER / 20]),
    ),
    "swift_hohenberg": (lambda a, b: equations.swift_hohenberg(a, b, length=LENGTH), (0.3, 0.5), FLOW / 4),
    "cahn_hilliard": (lambda a, b: equations.cahn_hilliard(a, b, length=LENGTH), (1.0, 0.9), FLOW / 6),
    "stirred": (stirred, (0.3, 1.0, 2.0), FLOW),
    "own": (own, (0.3, 0.0, 1.5), FLOW),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("make", "values", "start"), CASES.values(), ids=CASES)
def test_a_parameters_gradient_matches_a_difference(make, values, start):
    def loss(parameters):
        return ((1 + make(*parameters).solve(start, 0.2, dt=0.05, seed=0)) ** 4).mean()

    parameters = torch.tensor(values, dtype=torch.float64, requires_grad=True)
    (gradient,) = torch.autograd.grad(loss(parameters), parameters)
    differences = [(loss(values + each) - loss(values - each)) / 2e-6 for each in 1e-6 * np.eye(len(values))]
    assert abs(gradient).min() > 1e-5
    np.testing.assert_allclose(gradient, differences, rtol=1e-5, atol=1e-8)


def test_a_forcing_fields_gradient_matches_a_difference():
    forcing = torch.tensor(OTHER, requires_grad=True)
    assert torch.autograd.gradcheck(
        lambda field: NavierStokes2D(forcing=field).solve(FLOW, 0.1, dt=0.05), forcing, fast_mode=True
    )


def test_one_equation_follows_a_parameter_that_an_optimiser_changes(mesh):
    wave, viscosity = np.cos(2 * mesh(FLOW.shape)[1]).astype("float32"), torch.nn.Parameter(torch.tensor(0.1))
    equation = equations.navier_stokes(viscosity)
    for value in (0.1, 0.3):
        with torch.no_grad():
            viscosity.fill_(value)
            assert equation.solve(wave, 1)[0, 0] == pytest.approx(np.exp(-4 * value), rel=1e-5)
        (gradient,) = torch.autograd.grad(equation.solve(wave, 1)[0, 0], viscosity)
        assert gradient.item() == pytest.approx(-4 * np.exp(-4 * value), rel=1e-5)


def test_the_tendency_has_gradients(mesh):
    wave, viscosity = np.cos(2 * mesh(FLOW.shape)[1]), torch.tensor(0.1, requires_grad=True)
    equations.navier_stokes(viscosity).tendency(wave)[0, 0].backward()
    assert viscosity.grad.item() == pytest.approx(-4)


def test_numpy_on_a_parameter_is_named():
    rate = torch.tensor(0.1, requires_grad=True)
    with pytest.raises(FieldgenError, match="apply torch's functions"):
        Equation(linear=lambda k: -np.exp(rate * k.squared), pointwise=lambda u: u).solve(FLOW, 1, 0.1)
