"""Count what would hold a GPU back: small operations, waits for the device, and small batches. Needs no GPU.

Tensors stay on the CPU, but say that they are not, so the code takes the branches that it takes on a GPU.
"""

import sys
from collections import Counter
from contextlib import contextmanager

import pandas as pd
import torch
from _results import publish, study_parser
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

from fieldgen.diffusion.drift import fields_at_once
from fieldgen.models import Layout, create_model
from fieldgen.training.episodes import Batch
from fieldgen.training.learner import Learner
from fieldgen.training.settings import TrainingSettings

WAITING = {"_local_scalar_dense", "nonzero", "masked_select", "_unique2", "equal", "bincount"}
WAITING |= {"_linalg_check_errors", "_linalg_eigh", "_linalg_svd", "cholesky_solve"}
CASES = [("whitened", True), ("whitened", False), ("readout", True), ("readout", False)]
STEPS = 4


class Operations(TorchDispatchMode):
    """Views and changes of precision are not counted."""

    def __init__(self, counts):
        super().__init__()
        self.counts = counts

    def __torch_dispatch__(self, operation, types, arguments=(), options=None):
        name = operation.overloadpacket.__name__
        self.counts["operations"] += not (operation.is_view or name in ("_to_copy", "_unsafe_view"))
        by_mask = name.startswith("index") and isinstance(arguments[1], list)
        if name in WAITING or (
            by_mask and any(one is not None and one.dtype == torch.bool for one in arguments[1])
        ):
            self.counts[name] += 1
        return operation(*arguments, **options or {})


class Copies(TorchFunctionMode):
    """Copies to and from the host wait too, unless they are told not to."""

    def __init__(self, counts):
        super().__init__()
        self.counts = counts

    def __torch_function__(self, function, types, arguments=(), options=None):
        options, name = options or {}, function.__name__
        if getattr(function, "__self__", None) is torch.Tensor.is_cpu:
            return False
        to_device = any(isinstance(one, torch.device) for one in (*arguments, *options.values()))
        sends = name in ("to", "tensor", "as_tensor") and to_device and not options.get("non_blocking")
        listed = name == "__getitem__" and isinstance(arguments[1], tuple) and list in map(type, arguments[1])
        # torch's optimisers ask for moves to the device that a tensor is on already.
        ours = sys._getframe(1).f_globals["__name__"].startswith("fieldgen")
        if ours and (sends or listed or name in ("cpu", "tolist", "new_tensor")):
            self.counts["copy"] += 1
        return function(*arguments, **options)


@contextmanager
def as_on_a_gpu():
    """Yield the count of `operations`, and of each kind of wait."""
    counts = Counter()
    with Copies(counts), Operations(counts):
        yield counts


def jobs(name, periodic, side, device):
    """A training step and the sampling of one batch, each after a first one that fills the caches."""
    torch.manual_seed(0)
    layout = Layout(channels=1, shape=(side, side), periodic=periodic)
    model, fields = create_model(name, layout), torch.randn(4, 12, 1, side, side)
    if not periodic:
        fields[..., :2, :3] = torch.nan
    model.prepare(fields)
    levels = torch.rand(2, 1 if model.serves_any_layout else 4)
    batch = Batch(fields[:2, :8], fields[:2, 8:], torch.randn(2, 4, 1, side, side), levels).to(device)
    learner = Learner(model, TrainingSettings(steps=2), device)
    learner.learn(batch, 1e-3)
    yield "a training step", lambda: learner.learn(batch, 1e-3)
    with torch.no_grad():
        integrate = model.sampler(model.read(batch.context[:1]), "multistep", STEPS)
    sample = torch.no_grad(lambda: integrate(lambda: batch.noise[:1]))
    sample()
    yield f"{STEPS} steps of sampling", sample


def count(name, periodic, side=32):
    for work, job in jobs(name, periodic, side, torch.device("cpu")):
        with as_on_a_gpu() as counts:
            job()
        yield {
            "model": name,
            "grid": "periodic" if periodic else "masked region",
            "work": work,
            "operations": counts.pop("operations"),
            "waits": counts.total(),
            "which": ", ".join(f"{number} {kind.strip('_')}" for kind, number in counts.most_common()),
        }


def batches():
    for side in (32, 128, 512):
        fields = torch.empty(side, side)
        with as_on_a_gpu():
            on_a_gpu = fields_at_once(fields)
        yield {"grid": f"{side}×{side}", "on a CPU": fields_at_once(fields), "on a GPU": on_a_gpu}


def main():
    study_parser(__doc__).parse_args()
    torch.set_num_threads(1)
    publish(
        "Operations and waits on a GPU's path",
        "Counted on a CPU, for fields of 32×32. A wait is an operation for which the host needs the device's "
        "result, or a copy that blocks. Sampling also waits once a batch, to fetch the fields.",
        pd.DataFrame([row for case in CASES for row in count(*case)]),
        "Fields in one call of the network, in sampling and in measuring the drift:",
        pd.DataFrame(batches()),
    )


if __name__ == "__main__":
    main()
