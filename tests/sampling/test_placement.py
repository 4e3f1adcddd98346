"""Every job keeps its tensors on the model's device, as a GPU demands.

torch's fake tensors hold no values, and the model branches on values. So a second device is played by the
CPU: tensors that were put there are marked, and whatever CUDA would refuse is refused.
"""

import numpy as np
import pytest
import torch
import xarray as xr
from scipy.ndimage import gaussian_filter
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves
from torch.utils.weak import WeakIdKeyDictionary

import fieldgen
from fieldgen.datasets import Episode
from fieldgen.models import load_model
from fieldgen.models.optimisers import optimisers_for, take_step

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
CARD = torch.device("cpu", 1)
MOVES = (Tensor.to, Tensor.cpu)
MAY_MIX = (*MOVES, Tensor.copy_, Tensor.view_as, Tensor.expand_as, torch._has_compatible_shallow_copy_type)


class OnACard(TorchFunctionMode):
    marked = WeakIdKeyDictionary()  # Shared, since the model's caches outlive a test.

    def __torch_function__(self, function, _, args=(), kwargs=None):
        kwargs = kwargs or {}
        leaves = tree_leaves((args, kwargs))
        tensors = [one for one in leaves if isinstance(one, Tensor)]
        there = any(one in self.marked for one in tensors)
        if function == Tensor.device.__get__ and there:
            return CARD
        if function == Tensor.data.__set__:
            self.marked[args[0]] = True
            return function(*args)
        self._check(function, args, tensors, there, kwargs)
        result = function(*args, **kwargs)
        if named := [one for one in leaves if isinstance(one, torch.device)]:
            there = named[0] == CARD
            assert not (there and kwargs.get("generator")), "A generator of the host cannot fill the card."
        if function in MOVES:
            if function is Tensor.cpu or len(tensors) > 1:
                there = tensors[-1] in self.marked and function is Tensor.to
            result = result.clone() if there != (args[0] in self.marked) else result
        for one in tree_leaves(result) if there else ():
            if isinstance(one, Tensor):
                self.marked[one] = True
        return result

    def _check(self, function, args, tensors, there, kwargs):
        if function in (Tensor.__getitem__, Tensor.__setitem__):
            assert args[0] in self.marked or not there, "The host's tensor is indexed from the card."
            tensors = [one for one in (args[0], *args[2:]) if isinstance(one, Tensor)]
        if there and function not in MAY_MIX:
            assert function not in (Tensor.numpy, Tensor.__array__), "NumPy cannot read the card."
            assert all(one in self.marked or not one.ndim for one in tensors), f"{function} mixes devices."


@pytest.fixture
def model(monkeypatch):
    monkeypatch.setattr("fieldgen.sampling._generator.choose_device", lambda _: CARD)
    with OnACard():
        yield fieldgen.load()


@pytest.fixture
def weather():
    """Rain and temperature for 130 days, with a mask, and patterns that are tied to places."""
    values = gaussian_filter(np.random.default_rng(0).standard_normal((130, 2, 8, 12)), (1, 0, 1, 1))
    values += values[:, :, :1, :1] * np.random.default_rng(1).standard_normal((8, 12))
    values[:, 0], values[..., :2, :2] = values[:, 0].clip(0), np.nan
    coords = {"time": xr.date_range("2001", periods=130), "channel": ["pr", "t2m"]}
    return xr.DataArray(values, coords, ("time", "channel", "y", "x"))


def test_the_card_refuses_what_cuda_would():
    with OnACard():
        there = torch.ones(3).to(CARD) * 2
        for fault in (lambda: there + torch.ones(3), there.numpy, lambda: torch.ones(3)[there.long()]):
            with pytest.raises(AssertionError):
                fault()
        assert (there.cpu().numpy() == 2).all()


@pytest.mark.parametrize("options", [{}, {"tune": 1, "from_nothing": True}, {"sampler": "euler-maruyama"}])
def test_samples(model, skewed_fields, options, monkeypatch):
    deepcopy = nn.Parameter.__deepcopy__

    def with_its_mark(weight, memo):
        copied = deepcopy(weight, memo)
        if weight in OnACard.marked:
            OnACard.marked[copied] = True
        return copied

    monkeypatch.setattr(nn.Parameter, "__deepcopy__", with_its_mark)
    assert np.isfinite(model.sample(skewed_fields(8, (12, 16)), 2, periodic=True, steps=2, **options)).all()


def test_sequences_and_forecasts(model, weather):
    drawn = model.sample(weather, 1, length=2, start=weather[-3:], steps=1)
    assert np.isfinite(drawn[..., 2:, :]).all()


@pytest.mark.parametrize("method", ["model", "kriging"])
def test_reconstructions(model, weather, method):
    observed = weather[-3:].copy()
    observed[1, :, 4:] = np.nan
    members = model.reconstruct(observed, weather[:-3], 1, method=method, steps=1, calibrate=False)
    assert np.isfinite(members[..., 2:, :]).all()


def test_an_operator_that_is_a_torch_function(model, skewed_fields):
    fields = skewed_fields(9, (8, 12))
    members = model.reconstruct(fields[:1].sum(-1), fields[1:], 1, operator=lambda x: x.sum(-1), steps=1)
    np.testing.assert_allclose(members[0, 0].sum("x"), fields[0].sum(-1), rtol=0.05)


def test_a_training_step(weather):
    fields = torch.tensor(weather.values[:28], dtype=torch.float32).unflatten(0, (2, -1))
    batch = Episode(
        fields[:, :8], fields[:, 8:], torch.randn(2, 6, 2, 8, 12), torch.rand(2, 6), (False, True)
    )
    with OnACard():
        operator = load_model().to(CARD)
        (loss := operator.loss(batch.to(CARD))).backward()
        take_step(operator, optimisers_for(operator), 1e-3)
    assert loss.isfinite()
