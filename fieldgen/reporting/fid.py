"""FID on the features of a ResNet-18 that is trained to tell a family's classes apart.

It learns from the pools of all classes, and its accuracy is that on their references. It is kept beside
the family, so that every run is scored with the same features.
"""

import hashlib
import json
import math
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor
from torch.nn.functional import cross_entropy, pad
from torch.optim.swa_utils import update_bn

from fieldgen._devices import choose_device, mixed_precision
from fieldgen._errors import FieldgenError
from fieldgen._outputs import PathLike, beside, new_output
from fieldgen._progress import progress_bar
from fieldgen.datasets import Family, open_family
from fieldgen.evaluation import frechet_distance
from fieldgen.evaluation.baselines import gaussian_blends
from fieldgen.reporting._resnet import ResNet18

_VERSION = 1
_BATCH, _READING_BATCH = 64, 256
_EPOCHS = {"cpu": 3, "cuda": 30}
_LEARNING_RATE, _WEIGHT_DECAY = 3e-3, 0.05
_SHIFT_SHARE = 1 / 14
# Batch normalisation's running means lag behind a shorter training, and are then measured afresh.
_SETTLING_STEPS, _CALIBRATION_BATCHES = 200, 8


@dataclass(frozen=True)
class Classifier:
    """Get one from `load_classifier`. `accuracy` is the share of the family's references classed rightly."""

    network: ResNet18
    shape: tuple[int, ...]
    value_range: tuple[float, float]
    accuracy: float = math.nan
    steps: int = 0

    def features(self, pictures: ArrayLike) -> np.ndarray:
        """512 numbers for each picture (sample, [channel,] y, x), in the family's units and with y rising."""
        return self._apply(self.network.features, pictures)

    def fid(self, generated: ArrayLike, reference: ArrayLike) -> float:
        """The Fréchet distance of two sets' features. Few pictures raise it: compare it with a floor."""
        return frechet_distance(self.features(generated), self.features(reference))

    def _apply(self, part: torch.nn.Module, pictures: ArrayLike) -> np.ndarray:
        values = np.asarray(pictures)
        if values.shape[1:] != self.shape or not len(values):
            raise FieldgenError(
                f"The pictures have shape {values.shape}, and the classifier knows {self.shape} a picture. "
                "Give some of the family's shape."
            )
        self.network.eval()
        with torch.no_grad():
            batches = torch.tensor(values, dtype=torch.float32).split(_READING_BATCH)
            return torch.cat([part(self._input(batch)).cpu() for batch in batches]).numpy()

    def _input(self, pictures: Tensor) -> Tensor:
        low, high = self.value_range
        pictures = pictures.to(self.network.head.weight.device).float()
        return (pictures.reshape(len(pictures), -1, *self.shape[-2:]).clamp(low, high) - low) / (high - low)


def has_classes(family: Family) -> bool:
    """Whether a family's tasks are classes of pictures that one classifier can read."""
    alike = len({task.fields.shape[1:] for task in family.tasks}) == 1
    return family.attrs.get("kind") == "images" and len(family) > 1 and alike


def load_classifier(
    family: PathLike | Family, *, steps: int | None = None, device: str | None = None, progress: bool = True
) -> Classifier:
    """The classifier of an image family: the one kept beside it, or else a new one, which is then kept.

    A new one trains for `steps` batches of 64, by default 3 passes over the pools on a CPU and 30 on a GPU.
    If `steps` is given, a kept one that had another number is replaced.
    """
    family = family if isinstance(family, Family) else open_family(family)
    if not has_classes(family):
        raise FieldgenError(
            f"FID needs two or more classes of pictures of one size, and {family.path} does not hold those. "
            "Use the other scores."
        )
    if steps is not None and steps < 1:
        raise FieldgenError(f"steps is {steps}. Give 1 or more.")
    path, fields = beside(family.path, "classifier.safetensors"), family.tasks[0].fields
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        network = ResNet18(fields.sizes.get("channel", 1), len(family))
    network.to(choose_device(device), memory_format=torch.channels_last)  # type: ignore[call-overload]
    untrained = Classifier(network, fields.shape[1:], tuple(family.attrs["value_range"]))
    result = _restore(network, path, _fingerprint(family), steps)
    if result is None:
        result = {
            "steps": _train(untrained, family, steps, progress),
            "accuracy": _accuracy(untrained, family),
        }
        _keep(network, path, {"family": _fingerprint(family), **result})
    return replace(untrained, accuracy=result["accuracy"], steps=result["steps"])


def _fingerprint(family: Family) -> str:
    facts = [_VERSION, list(family), family.attrs["specification"], family.attrs["created"]]
    return hashlib.sha256(json.dumps(facts).encode()).hexdigest()


def _restore(network: ResNet18, path: Path, fingerprint: str, steps: int | None) -> dict[str, Any] | None:
    """Load kept weights, unless they are missing, damaged, or not the ones that are wanted."""
    try:
        with safe_open(path, "pt") as file:
            result = json.loads((file.metadata() or {})["result"])
            if result["family"] != fingerprint or steps not in (None, result["steps"]):
                return None
            network.load_state_dict({name: file.get_tensor(name) for name in network.state_dict()})
    except (OSError, KeyError, SafetensorError):
        return None
    return result


def _keep(network: ResNet18, path: Path, result: dict[str, Any]) -> None:
    weights = {name: value.cpu().contiguous() for name, value in network.state_dict().items()}
    try:
        with new_output(path, overwrite=True) as partial:
            save_file(weights, partial, {"result": json.dumps(result)})
    except (OSError, FieldgenError, SafetensorError) as error:
        warnings.warn(f"The classifier cannot be kept, and will be trained again: {error}", stacklevel=3)


def _pools(family: Family) -> tuple[Tensor, Tensor]:
    """Every pool's pictures, as bytes to save memory, and their classes."""
    low, high = family.attrs["value_range"]
    counts = torch.tensor([task.pool.sizes["sample"] for task in family.tasks])
    pictures = torch.empty(int(counts.sum()), *family.tasks[0].fields.shape[1:], dtype=torch.uint8)
    for task, part in zip(family.tasks, pictures.split(counts.tolist()), strict=True):
        values = torch.tensor(task.load(task.pool).values).clamp(low, high)
        part.copy_((255 * (values - low) / (high - low)).round())
    return pictures, torch.repeat_interleave(counts)


def _batches(count: int, random: np.random.Generator) -> Iterator[np.ndarray]:
    while True:
        yield from np.array_split(random.permutation(count), max(1, count // _BATCH))


def _shifted(pictures: Tensor, random: np.random.Generator, mirrored: bool) -> Tensor:
    """Each picture moved a little, and mirrored at random where that keeps its class."""
    rows, columns = pictures.shape[-2:]
    reach = round(_SHIFT_SHARE * min(rows, columns))
    padded = pad(pictures, (reach,) * 4, mode="replicate")
    draws = random.integers((2 * reach + 1, 2 * reach + 1, 1 + mirrored), size=(len(pictures), 3)).tolist()
    return torch.stack(
        [
            picture[:, y : y + rows, x : x + columns].flip([-1] * flip)
            for picture, (y, x, flip) in zip(padded, draws, strict=True)
        ]
    )


def _train(classifier: Classifier, family: Family, steps: int | None, progress: bool) -> int:
    network, random = classifier.network.train(), np.random.default_rng(0)
    device, (pictures, labels) = network.head.weight.device, _pools(family)
    steps = steps or _EPOCHS[device.type] * max(1, len(labels) // _BATCH)
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=_WEIGHT_DECAY, fused=True)
    from_bytes, mirrored = replace(classifier, value_range=(0, 255)), "flip_x" in family.attrs["symmetries"]
    with progress_bar("Training the classifier for FID", steps, progress) as advance, torch.enable_grad():
        for step, batch in zip(range(steps), _batches(len(labels), random), strict=False):
            share = (step + 0.5) / steps
            optimiser.param_groups[0]["lr"] = _LEARNING_RATE * min(share / 0.15, (1 - share) / 0.85)
            with mixed_precision(device):
                scores = network(_shifted(from_bytes._input(pictures[batch]), random, mirrored))
            optimiser.zero_grad()
            cross_entropy(scores.float(), labels[batch].to(device)).backward()
            optimiser.step()
            advance()
    if steps < _SETTLING_STEPS:
        batches = islice(_batches(len(labels), random), min(steps, _CALIBRATION_BATCHES))
        update_bn((from_bytes._input(pictures[batch]) for batch in batches), network)
    return steps


def _accuracy(classifier: Classifier, family: Family) -> float:
    right = [
        classifier._apply(classifier.network, task.load(task.reference)).argmax(1) == label
        for label, task in enumerate(family.tasks)
    ]
    return float(np.concatenate(right).mean())


def baselines(context: ArrayLike, count: int, seed: int) -> dict[str, np.ndarray]:
    """The context over and over, and a Gaussian with its mean and its covariance between all values."""
    examples = np.asarray(context, float)
    return {
        "copy": examples[np.arange(count) % len(examples)],
        "gaussian": gaussian_blends(examples, count, np.random.default_rng(seed)),
    }
