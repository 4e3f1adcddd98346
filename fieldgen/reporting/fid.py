"""FID on the features of a ResNet-18 that is trained to tell a family's classes apart.

It learns from the pools of all classes, and its accuracy is that on their references. It is kept beside
the family, so that every run is scored with the same features.
"""

import hashlib
import json
import math
import warnings
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from fieldgen.core.devices import choose_device
from fieldgen.core.errors import FieldgenError
from fieldgen.core.outputs import Output, beside
from fieldgen.core.paths import PathLike
from fieldgen.datasets import Family, open_family
from fieldgen.evaluation import frechet_distance
from fieldgen.evaluation.baselines import gaussian_blends
from fieldgen.reporting._classifier_training import train_classifier
from fieldgen.reporting._resnet import ResNet18

_VERSION = 1
_READING_BATCH = 256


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
            "steps": train_classifier(network, family, steps, progress),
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
        with Output(path, overwrite=True).writing() as partial:
            save_file(weights, partial, {"result": json.dumps(result)})
    except (OSError, FieldgenError, SafetensorError) as error:
        warnings.warn(f"The classifier cannot be kept, and will be trained again: {error}", stacklevel=3)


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
