"""A score operator made of four separate choices: a frame, a reader, a backbone and a recipe."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated

import torch
from pydantic import Field, PositiveInt
from torch import Tensor, nn
from torch.nn import functional

from fieldgen.core.settings import Settings
from fieldgen.diffusion import RECIPES
from fieldgen.models._base import Frame, Layout, Reading, ScoreOperator
from fieldgen.models._parts import Dimensions
from fieldgen.models._plugins import choose
from fieldgen.models.backbones import BACKBONES
from fieldgen.models.backbones.layers import TimeEmbedding
from fieldgen.models.frames import FRAMES
from fieldgen.models.readers import READERS


class NetworkSettings(Settings):
    """The parts, and their sizes."""

    frame: str = "standard"
    reader: str = "fields"
    backbone: str = "gated-unet"
    recipe: str = "velocity"
    widths: Annotated[tuple[PositiveInt, ...], Field(min_length=1)] = (32, 64)
    """Features at each level of the backbone."""
    depth: PositiveInt = 1
    """Blocks at each level."""
    embedding: PositiveInt = 64


class NetworkOperator(ScoreOperator):
    """Diffuses fields in a frame that is fitted to their context. By default it standardises them."""

    settings_type = NetworkSettings
    trains_in_cpu_bfloat16 = True

    def __init__(self, layout: Layout, settings: NetworkSettings) -> None:
        super().__init__(layout, settings)
        self.frame_type = choose("frame", settings.frame, FRAMES)
        sizes, width = self.frame_type.sizes(layout), settings.embedding
        dimensions = Dimensions(layout, sizes.views, sizes.outputs, width, settings.widths, settings.depth)
        self.recipe = choose("recipe", settings.recipe, RECIPES)
        self.reader = choose("reader", settings.reader, READERS)(dimensions)
        dimensions = replace(dimensions, token_widths=self.reader.token_widths)
        self.backbone = choose("backbone", settings.backbone, BACKBONES)(dimensions)
        # A registered part might keep running statistics, or use dropout.
        self.trains_in_threads = all(
            type(part).__module__.startswith("fieldgen.") for part in (self, self.reader, self.backbone)
        )
        self._is_complex = any(weight.is_complex() for weight in self.backbone.parameters())
        self.time = TimeEmbedding(width)
        self.summary = nn.Linear(sizes.summary + 1, width)
        self.embedding = nn.Sequential(nn.SiLU(), nn.Linear(width, width), nn.SiLU())

    def _frame(self, context: Tensor) -> Frame:
        return self.frame_type(context, self.layout)

    def prepare(self, tasks: Sequence[Tensor]) -> None:
        self.reader.prepare(tasks)

    def compile_network(self) -> None:
        self.backbone.compile()

    def read(self, context: Tensor) -> Reading:
        frame = self._frame(context)
        vector, tokens = self.reader(frame.encode(context), context)
        summary = self.summary(functional.pad(frame.summary, (0, 1), value=context.shape[1] ** -0.5))
        return Reading(frame, summary if vector is None else summary + vector, tokens)

    def velocity(self, noisy: Tensor, angle: Tensor, reading: Reading) -> Tensor:
        def network(fields: Tensor, time: Tensor) -> Tensor:
            assert reading.vector is not None
            return self._predict(fields, self.time(time) + reading.vector[:, None], reading)

        return self.recipe.velocity(network, noisy, angle)

    def _predict(self, fields: Tensor, condition: Tensor, reading: Reading) -> Tensor:
        maps = reading.frame.views(fields).flatten(0, 1).permute(0, 2, 3, 1)
        embedding = self.embedding(condition).flatten(0, 1)
        if self._is_complex:  # bfloat16 has no complex numbers, and no Fourier transform.
            with torch.autocast(maps.device.type, enabled=False):
                outputs = self.backbone(maps, embedding.float(), [one.float() for one in reading.tokens])
        else:
            outputs = self.backbone(maps, embedding, reading.tokens)
        return reading.frame.merge(outputs.float().permute(0, 3, 1, 2).unflatten(0, fields.shape[:2]))
