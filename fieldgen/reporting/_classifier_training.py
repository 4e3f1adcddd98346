"""Train the classifier whose features FID compares."""

from collections.abc import Iterator
from itertools import islice

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, pad
from torch.optim.swa_utils import update_bn

from fieldgen.core.devices import mixed_precision
from fieldgen.core.progress import progress_bar
from fieldgen.datasets import Family
from fieldgen.reporting._resnet import ResNet18

_BATCH = 64
_EPOCHS = {"cpu": 3, "cuda": 30}
_LEARNING_RATE, _WEIGHT_DECAY = 3e-3, 0.05
_SHIFT_SHARE = 1 / 14
# Batch normalisation's running means lag behind a shorter training, and are then measured afresh.
_SETTLING_STEPS, _CALIBRATION_BATCHES = 200, 8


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


def train_classifier(network: ResNet18, family: Family, steps: int | None, progress: bool) -> int:
    """Train in place, and return the number of steps taken."""
    network, random = network.train(), np.random.default_rng(0)
    device, (pictures, labels) = network.head.weight.device, _pools(family)
    steps = steps or _EPOCHS[device.type] * max(1, len(labels) // _BATCH)
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=_WEIGHT_DECAY, fused=True)
    mirrored = "flip_x" in family.attrs["symmetries"]

    def inputs(batch: np.ndarray) -> Tensor:
        return pictures[batch].to(device).reshape(len(batch), -1, *pictures.shape[-2:]) / 255

    with progress_bar("Training the classifier for FID", steps, progress) as advance, torch.enable_grad():
        for step, batch in zip(range(steps), _batches(len(labels), random), strict=False):
            share = (step + 0.5) / steps
            optimiser.param_groups[0]["lr"] = _LEARNING_RATE * min(share / 0.15, (1 - share) / 0.85)
            with mixed_precision(device):
                scores = network(_shifted(inputs(batch), random, mirrored))
            optimiser.zero_grad()
            cross_entropy(scores.float(), labels[batch].to(device)).backward()
            optimiser.step()
            advance()
    if steps < _SETTLING_STEPS:
        batches = islice(_batches(len(labels), random), min(steps, _CALIBRATION_BATCHES))
        update_bn((inputs(batch) for batch in batches), network)
    return steps
