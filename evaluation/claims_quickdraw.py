"""The claims of Rosu, Carin and Cheng (2025), who measured them on MNIST, on QuickDraw's 28×28 bitmaps.

Error is the root of the mean squared norm of an image's error, with pixels from 0 to 1.
"""

import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from _claims import result_name, sized_parser, verdict_over_pairs
from _results import publish

from fieldgen.models import Layout, choose_device, create_model, denoise

LAYOUT = Layout(channels=1, shape=(28, 28), periodic=False)
DEPTHS = (1, 2, 4, 6)
SCORE_NOISE, MANIFOLD_NOISE = 1.0, 0.3
LEARNING_RATE, SCALAR_RATE = 0.05, 0.15


@dataclass(frozen=True)
class Size:
    train: int
    test: int
    witnesses: int
    batch: int
    steps: int
    scalar_steps: int
    """For the stack over the whole set, which has only 16 numbers to learn."""
    set_sizes: tuple[int, ...]


SIZES = {
    "smoke": Size(32, 16, 4, 4, 2, 2, (4, 8)),
    "cpu": Size(7000, 1000, 200, 128, 600, 40, (50, 100, 200, 500, 1000)),
    "full": Size(60_000, 10_000, 1000, 512, 20_000, 1000, (50, 100, 200, 500, 1000, 2000, 4000)),
}


def read_bitmaps(folder: Path, count: int) -> np.ndarray:
    """`count` drawings, equally many of each class, shuffled."""
    files = sorted(folder.glob("*.npy")) or sorted(folder.glob("quickdraw/numpy_bitmap/*.npy"))
    if not files:
        raise SystemExit(f"{folder} has no .npy files. Give a folder of QuickDraw's numpy_bitmap files.")
    bitmaps = np.concatenate([np.load(file, mmap_mode="r")[: -(-count // len(files))] for file in files])
    if len(bitmaps) < count:
        raise SystemExit(f"{folder} gives {len(bitmaps)} drawings, and this size needs {count}.")
    return (
        np.random.default_rng(0).permutation(bitmaps)[:count].reshape(-1, 1, 28, 28).astype(np.float32) / 255
    )


class Bench:
    """Trains stacks at one noise level, and gives each test image's squared error."""

    def __init__(self, bitmaps: np.ndarray, size: Size) -> None:
        self.size, self.device, self.scale = size, choose_device(), float(bitmaps.std())
        latents = torch.from_numpy((bitmaps - bitmaps.mean()) / self.scale).to(self.device)
        self.train, self.test = latents.split([size.train, size.test])
        self.noise = SCORE_NOISE / self.scale
        self.noisy = self.test + self.noise * torch.randn_like(self.test)

    def errors(self, estimate: torch.Tensor) -> np.ndarray:
        return (self.scale * (estimate - self.test)).square().flatten(1).sum(1).cpu().numpy()

    def _denoise(self, model, noisy: torch.Tensor, keys: torch.Tensor) -> torch.Tensor:
        context = [keys.flatten(1)[None]] if model.settings.join_context else []
        return model.apply_layers(noisy[None], noisy.new_full((1, len(noisy)), self.noise), context)[0]

    @torch.no_grad()
    def test_errors(self, model) -> np.ndarray:
        return self.errors(self._denoise(model, self.noisy, self.train))

    def fit(self, name: str, depth: int):
        """The whole set's keys leave out each step's own images, or the stack would learn to look them up."""
        size, whole = self.size, name == "score-layers"
        model = create_model(
            name, LAYOUT, {} if whole else {"witnesses": size.witnesses, "join_context": False}
        )
        model.prepare([self.train.cpu()])
        model = model.to(self.device).restack(depth, None)
        steps = size.scalar_steps if whole else size.steps
        groups = [
            {"params": [weight], "lr": SCALAR_RATE if weight.numel() <= max(DEPTHS) else LEARNING_RATE}
            for weight in model.parameters()
        ]
        optimiser = torch.optim.Adam(groups, betas=(0.8 if whole else 0.9, 0.99), fused=True)
        schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1, 0, steps)
        for _ in range(steps):
            order = torch.randperm(size.train)
            clean, keys = self.train[order[: size.batch]], self.train[order[size.batch :] if whole else []]
            estimate = self._denoise(model, clean + self.noise * torch.randn_like(clean), keys)
            (estimate - clean).square().mean().backward()
            optimiser.step()
            optimiser.zero_grad()
            schedule.step()
        return model

    def references(self) -> dict[str, np.ndarray]:
        rows, mean = self.train.flatten(1), self.train.flatten(1).mean(0)
        covariance = rows.T.cov()
        gain = torch.linalg.solve(
            covariance + self.noise**2 * torch.eye(len(mean), device=self.device), covariance
        )
        linear = mean + (self.noisy.flatten(1) - mean) @ gain
        nearest = rows[torch.cdist(self.noisy.flatten(1), rows).argmin(1)]
        estimates = {"mean image": mean, "nearest training image": nearest, "best linear filter": linear}
        return {name: self.errors(rows.view(-1, 1, 28, 28)) for name, rows in estimates.items()}


def root(errors: np.ndarray) -> float:
    return float(np.sqrt(errors.mean()))


def score_denoising(bitmaps: np.ndarray, size: Size) -> tuple[list, dict[str, str]]:
    bench, deepest = Bench(bitmaps, size), DEPTHS[-1]
    whole = {depth: bench.test_errors(bench.fit("score-layers", depth)) for depth in DEPTHS}
    stacks = {depth: bench.fit("witness", depth) for depth in DEPTHS}
    witness = {depth: bench.test_errors(stack) for depth, stack in stacks.items()}
    anisotropic = bench.test_errors(bench.fit("anisotropic", deepest))
    depths = {
        "layers": DEPTHS,
        "whole set": map(root, whole.values()),
        "witnesses": map(root, witness.values()),
        f"{deepest} witness layers, cut short": [
            root(bench.test_errors(stacks[deepest].restack(depth, None))) for depth in DEPTHS
        ],
    }
    methods = bench.references() | {
        "whole set": whole[deepest],
        "witnesses": witness[deepest],
        "witnesses, each layer looped twice": bench.test_errors(stacks[deepest].restack(None, 2)),
        "anisotropic witnesses": anisotropic,
    }
    claims = {
        f"{deepest} layers beat one, over the whole set": verdict_over_pairs(whole[deepest], whole[1]),
        f"{deepest} layers beat one, over witnesses": verdict_over_pairs(witness[deepest], witness[1]),
        "Witnesses beat the whole set": verdict_over_pairs(witness[deepest], whole[deepest]),
        "Anisotropic weights beat isotropic ones": verdict_over_pairs(anisotropic, witness[deepest]),
    }
    parts = [
        "## Score denoising",
        f"Noise {SCORE_NOISE:g}, whose own error is {28 * SCORE_NOISE:g}. {size.train} training and "
        f"{size.test} test drawings. A stack with {size.witnesses} witnesses a layer trains for {size.steps} "
        f"steps of {size.batch}; one over the whole set learns only its scalars, "
        f"in {size.scalar_steps} steps. One seed.",
        pd.DataFrame({name: list(column) for name, column in depths.items()}),
        pd.DataFrame(
            {f"method ({deepest} layers)": list(methods), "error": list(map(root, methods.values()))}
        ),
    ]
    return parts, claims


def manifold_denoising(bitmaps: np.ndarray, size: Size) -> tuple[list, dict[str, str]]:
    """The same drawings are cleaned at every size, in more sets or fewer."""
    clean = bitmaps[: size.set_sizes[-1]]
    noisy = clean + MANIFOLD_NOISE * np.random.default_rng(1).standard_normal(clean.shape)
    errors = {}
    for count in size.set_sizes:
        sets = np.split(noisy, len(noisy) // count)
        errors[count] = np.square(np.concatenate([denoise(one).fields for one in sets]) - clean).sum(
            (1, 2, 3)
        )
    least, most = size.set_sizes[0], size.set_sizes[-1]
    parts = [
        "## Manifold denoising",
        f"`fieldgen denoise` with its defaults, on {len(clean)} drawings with noise {MANIFOLD_NOISE:g}, "
        f"whose own error is {28 * MANIFOLD_NOISE:.2g}. It is not told the noise.",
        pd.DataFrame({"drawings in a set": list(errors), "error": list(map(root, errors.values()))}),
    ]
    return parts, {
        f"Sets of {most} are cleaned better than sets of {least}": verdict_over_pairs(
            errors[most], errors[least]
        )
    }


def main() -> None:
    parser = sized_parser(__doc__)
    default = os.environ.get("FIELDGEN_TEST_DATA")
    parser.add_argument(
        "--data", type=Path, default=default, required=not default, help="a folder of bitmaps"
    )
    arguments = parser.parse_args()
    size = SIZES[arguments.size]
    torch.manual_seed(0)
    bitmaps = read_bitmaps(arguments.data, size.train + size.test)
    score_parts, score_claims = score_denoising(bitmaps, size)
    manifold_parts, manifold_claims = manifold_denoising(bitmaps, size)
    publish(
        "Attention as a denoising step, on QuickDraw",
        "Error is the root mean squared norm of an image's error, with pixels from 0 to 1. A verdict "
        "compares errors on the same noisy drawings, and needs two standard errors. Data: The Quick, Draw! "
        "Dataset, Google, CC BY 4.0.",
        pd.DataFrame((score_claims | manifold_claims).items(), columns=["claim", "verdict"]),
        *score_parts,
        *manifold_parts,
        name=result_name("claims_quickdraw", arguments.size),
        save=arguments.size != "smoke",
    )


if __name__ == "__main__":
    main()
