"""Whether a backbone can learn advection, the product that a flux of enstrophy comes from.

    python evaluation/backbones_advection.py

It is given the six views that the whitened model has of a random vorticity ω, and must return u·∇ω.
"""

import pandas as pd
import torch
from _claims import result_name, sized_parser
from _results import publish
from torch import nn

from fieldgen.models import Dimensions, Layout
from fieldgen.models.backbones import BACKBONES
from fieldgen.training.episodes import Batch
from fieldgen.training.learner import Learner
from fieldgen.training.settings import TrainingSettings

SIDE, FIELDS, HELD_OUT, EMBEDDING, WIDTH = 16, 8, 64, 16, 64
STEPS = {"smoke": 1, "cpu": 300, "full": 10_000}


def examples(count: int) -> Batch:
    """Views and their advection, as a batch's context and queries. Each has unit variance."""
    along_y, along_x = torch.fft.fftfreq(SIDE, 1 / SIDE)[:, None], torch.fft.rfftfreq(SIDE, 1 / SIDE)
    square = along_x**2 + along_y**2
    latent = torch.fft.rfft2(torch.randn(count, SIDE, SIDE))
    vorticity = latent * (square > 0) * (square < 50) / (1 + square / 6)
    stream = vorticity / square.clamp_min(1)
    slopes = 1j * along_x * vorticity, 1j * along_y * vorticity
    velocity = 1j * along_y * stream, -1j * along_x * stream
    views = torch.fft.irfft2(torch.stack([latent, vorticity, *slopes, *velocity])).movedim(0, -1)
    views = views / views.std((0, 1, 2))
    advection = (views[..., 2:4] * views[..., 4:]).sum(-1, keepdim=True)
    return Batch(views, advection / advection.std(), torch.empty(0), torch.empty(0))


class Regression(nn.Module):
    trains_in_threads = trains_in_cpu_bfloat16 = False

    def __init__(self, name: str, widths: tuple[int, ...], depth: int) -> None:
        super().__init__()
        layout = Layout(channels=1, shape=(SIDE, SIDE), periodic=True)
        self.backbone = BACKBONES[name](Dimensions(layout, 6, 1, EMBEDDING, widths, depth))

    def forward(self, views, advection, *_):
        embedding = torch.full((len(views), EMBEDDING), EMBEDDING**-0.5)
        return (self.backbone(views, embedding, []) - advection).square().mean()


def explained(name: str, steps: int, shifted: bool = True, widths=(WIDTH,), depth: int = 4) -> float:
    """The share of the advection's variance in new fields."""
    torch.manual_seed(0)
    model, settings = Regression(name, widths, depth), TrainingSettings(steps=steps)
    for modulation in () if shifted else model.backbone.modulations:
        nn.init.zeros_(modulation.linear.bias)
    learner = Learner(model, settings, torch.device("cpu"))
    for step in range(steps):
        learner.learn(examples(FIELDS), settings.rate(step, step / steps))
    return round(1 - model(*examples(HELD_OUT)).item(), 2) + 0.0


def main() -> None:
    size = sized_parser(__doc__).parse_args().size
    steps = STEPS[size]
    rows = [
        {
            "backbone": name,
            "4×4 patches": explained(name, steps),
            "2×2 patches (`-fine`)": explained(f"{name}-fine", steps),
            "2×2, starting with no shift": explained(f"{name}-fine", steps, shifted=False),
        }
        for name in ("aot-mssa", "aot-mhsa", "rt")
    ]
    publish(
        "Which backbones can learn advection",
        f"Each backbone is given the six views of a random vorticity ω at {SIDE}×{SIDE}, and learns to "
        f"return u·∇ω for {steps} steps of {FIELDS} new fields, with one seed. Each figure is the share of "
        "the variance that it then explains, so 1 is exact. The transformers have 4 blocks of width "
        f"{WIDTH}.",
        pd.DataFrame(rows),
        f"The default, `gated-unet`, explains {explained('gated-unet', steps, widths=(32, 48), depth=2)}.",
        name=result_name("backbones_advection", size),
        save=size != "smoke",
    )


if __name__ == "__main__":
    main()
