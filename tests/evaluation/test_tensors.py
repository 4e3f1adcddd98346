"""Scores of tensors: the values of NumPy, on the tensors' device, with gradients that are right."""

from functools import partial

import numpy as np
import pytest
import xarray as xr

from fieldgen import FieldgenError
from fieldgen import evaluation as ev
from fieldgen.solvers import resample

torch = pytest.importorskip("torch")

DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]


def masked(score):
    mask = np.where(np.indices((24, 32)).sum(0) < 6, np.nan, 0)
    return lambda own, truth: score(own + (own.new_tensor(mask) if torch.is_tensor(own) else mask), truth)


LOSSES = {
    "melr": ev.melr,
    "weighted melr of anomalies": partial(ev.melr, weighted=True, anomalies=True),
    "melr on a masked region": masked(partial(ev.melr, periodic=False, fill=True)),
    "windowed melr": partial(ev.melr, transform="window"),
    "zonal melr": partial(ev.melr, transform="zonal"),
    "kinetic melr": partial(ev.melr, kinetic=True),
    "melr of volumes": lambda own, truth: ev.melr(own[None], truth[None, :8], axes="sample,z,y,x"),
    "spectrum": lambda own, _: ev.energy_spectrum(own)[3],
    "flux": lambda own, _: ev.energy_flux(own)[3],
    "flux error": ev.flux_error,
    "flux error of a velocity": lambda own, truth: ev.flux_error((own[:4], own[4:]), (truth[:5], truth[5:])),
    "sliced w2": masked(ev.sliced_w2),
    "texture": ev.texture_error,
    "texture on a masked region": masked(partial(ev.texture_error, periodic=False)),
    "crps": lambda own, truth: masked(ev.crps)(own.reshape(2, 4, 24, 32), truth[:2]),
}


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("name", LOSSES)
def test_a_loss_has_numpys_value_and_the_gradient_of_finite_differences(turbulence, name, device):
    loss, own, truth = LOSSES[name], 1.3 * turbulence[:8], turbulence[8:18]
    own, truth = (
        each + 0.05 * np.random.default_rng(len(each)).standard_normal(each.shape) for each in (own, truth)
    )
    tensor = torch.tensor(own, device=device, requires_grad=True)
    value = loss(tensor, torch.tensor(truth, device=device))
    assert (value.shape, value.device, value.dtype) == ((), tensor.device, torch.float64)
    assert value.item() == pytest.approx(float(loss(own, truth)), rel=1e-5)
    (gradient,) = torch.autograd.grad(value, tensor)
    step = 1e-7 * gradient / gradient.abs().max()
    with torch.no_grad():
        change = loss(tensor + step, truth) - loss(tensor - step, truth)
    assert change.item() == pytest.approx(2 * (gradient * step).sum().item(), rel=1e-4)


@pytest.mark.parametrize("score", [ev.melr, ev.flux_error, ev.sliced_w2, ev.texture_error])
def test_a_perfect_match_has_a_finite_gradient(turbulence, score):
    tensor = torch.tensor(turbulence[:6], dtype=torch.float32, requires_grad=True)
    value = score(tensor, tensor.detach())
    value.backward()
    assert (value.item(), value.dtype) == (0, torch.float32)
    assert tensor.grad.isfinite().all()


def test_kept_axes_of_tensors_and_their_alignment_with_labelled_fields(smooth, region):
    truth = torch.tensor(smooth(24).reshape(4, 3, 2, 12, 20))
    own = truth * torch.tensor([2, 1, 0.5])[:, None, None, None]
    scores = ev.melr(own, truth, axes="sample,lead_time,channel,y,x", preserve_dims=["lead_time"])
    np.testing.assert_allclose(scores, np.log([4, 1, 4]), atol=1e-12)
    north_first = region(smooth(4))[:, ::-1]
    assert ev.sliced_w2(torch.tensor(north_first.values.copy()), north_first) == 0
    members = torch.tensor(smooth(12, seed=1).reshape(4, 3, 12, 20))
    expected = ev.crps(members.numpy(), north_first, preserve_dims="longitude")
    assert isinstance(expected, xr.DataArray)
    np.testing.assert_allclose(ev.crps(members, north_first, preserve_dims="longitude"), expected)


def test_tensors_of_any_float_type_are_scored(smooth):
    truth = smooth(6, seed=1)
    for dtype in (torch.float16, torch.bfloat16, torch.float8_e4m3fn):
        tensor = torch.tensor(smooth(6)).to(dtype)
        values = tensor.double().numpy()
        assert ev.melr(list(tensor), truth).item() == pytest.approx(ev.melr(values, truth))
        assert ev.jsd(tensor, truth) == ev.jsd(values, truth)


def test_a_score_without_a_gradient_says_so(smooth):
    truth = torch.tensor(smooth(6, seed=1))
    own = torch.tensor(smooth(6), requires_grad=True)
    for call in (
        partial(ev.jsd, own, truth),
        partial(ev.w2, list(own), truth),
        partial(ev.flatness, own),
        partial(ev.texture_error, truth, own),
        partial(ev.ensemble_mean_error, own[None], truth[:1]),
        partial(ev.frechet_distance, own[:, 0], truth[:, 0]),
    ):
        with pytest.raises(FieldgenError, match="no gradient"):
            call()
    with torch.no_grad():
        assert ev.jsd(own, truth) == ev.jsd(smooth(6), smooth(6, seed=1))
    assert ev.compare(own, truth, scores="jsd", resamples=0).scores["jsd"][0] == ev.jsd(own.detach(), truth)


def test_a_resampled_tensor_is_a_tensor_with_a_gradient(smooth):
    tensor = torch.tensor(smooth(2), requires_grad=True)
    coarse = resample(tensor, (6, 10))
    np.testing.assert_allclose(coarse.detach(), resample(smooth(2), (6, 10)), atol=1e-14)
    coarse.mean().backward()
    np.testing.assert_allclose(tensor.grad, 1 / tensor.numel())
