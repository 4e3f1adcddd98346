"""Decide what each draw of the mixture will be, without computing any field.

A draw is one scene and the tasks that are cut from it. It depends only on the seed, its split and its index.
"""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from pydantic import Field

from fieldgen.core.settings import Settings
from fieldgen.datasets.sources.mixture._canvas import Canvas
from fieldgen.datasets.sources.mixture._kinds import KINDS, Group

SPLITS = ("train", "validation")


class Specification(Settings):
    """How many tasks to draw, and how many fields each has. Tasks from 128² scenes have `large_fields`."""

    seed: int = Field(0, ge=0)
    train_tasks: int = Field(9000, ge=1)
    validation_tasks: int = Field(120, ge=0)
    fields: int = Field(16, ge=4, le=256)
    large_fields: int = Field(10, ge=4, le=256)


@dataclass(frozen=True)
class View:
    """A scene brought to `side` cells, then kept whole or cut to `crop`. A twin follows its original."""

    side: int
    crop: tuple[int, int] | None = None
    channels: int = 1
    twin: str | None = None

    @property
    def shape(self) -> tuple[int, int]:
        return self.crop or (self.side, self.side)


@dataclass(frozen=True)
class Draw:
    seed: int
    split: str
    index: int
    kind: str
    side: int
    fields: int
    views: tuple[View, ...]
    magnification: float = 1.0
    """How many times larger than usual the features are."""

    @property
    def names(self) -> list[str]:
        return [f"{self.kind}_{self.index:05d}_{number}" for number in range(len(self.views))]

    @property
    def zoom(self) -> float:
        return self.magnification * self.side / min(view.side for view in self.views)

    def rng(self, *stream: int) -> np.random.Generator:
        return _rng(self.seed, self.split, self.index, *stream)


_SMALL, _MEDIUM = (32, 32), (64, 64)
_RECTANGLES = {_SMALL: (24, 32), _MEDIUM: (48, 64)}
# The side of a scene and the views of it, with their odds.
_LAYOUTS: dict[Group, dict[tuple[int, tuple[View, ...]], float]] = {
    "flow": {
        (64, (View(64), View(64), View(32), View(32), View(64, _SMALL))): 5,
        (96, (View(64), View(64), View(32), View(96, _MEDIUM), View(64, _SMALL))): 2,
        (128, (View(128), View(128), View(64), View(32), View(128, _MEDIUM))): 2.5,
    },
    "pattern": {
        (32, (View(32),)): 20,
        (48, (View(32), View(32), View(48, _SMALL))): 13,
        (64, (View(64), View(64), View(64, _SMALL))): 17,
        (128, (View(128), View(128, _MEDIUM), View(128, _MEDIUM))): 2,
    },
    "texture": {
        (32, (View(32),)): 27,
        (48, (View(48, _SMALL),)): 17,
        (64, (View(64),)): 36,
        (80, (View(80, _MEDIUM),)): 16,
        (128, (View(128),)): 4,
    },
}
_CHANNELS = {1: 80, 2: 13, 3: 4, 4: 3}
_MAGNIFICATIONS = {1.0: 5, 1.4: 3, 2.0: 2}
"""For scenes of 64 cells or more. A flow has large features already."""
_TWINS = {None: 92, "phase_randomised": 3.5, "gaussian": 3.5, "negated": 1}


def plan(specification: Specification) -> Iterator[Draw]:
    """The draws of each split in turn, until it has its tasks. The last draw may add a few more."""
    for split, wanted in zip(
        SPLITS, (specification.train_tasks, specification.validation_tasks), strict=True
    ):
        for index in itertools.count():
            if wanted <= 0:
                break
            yield (draw := plan_draw(specification, split, index))
            wanted -= len(draw.views)


def plan_draw(specification: Specification, split: str, index: int) -> Draw:
    dice = Canvas(_rng(specification.seed, split, index), 0, 0)
    kind = KINDS[dice.pick(_ODDS[split])]
    side, layout = dice.pick(_LAYOUTS[kind.group])
    views = []
    for view in layout:
        crop = _RECTANGLES[view.crop] if view.crop and dice.chance(0.2) else view.crop
        views.append(View(view.side, crop, dice.pick(_CHANNELS)))
        if split == "train" and (twin := dice.pick(_TWINS)):
            views.append(replace(views[-1], twin=twin))
    fields = specification.large_fields if side == 128 else specification.fields
    magnification = dice.pick(_MAGNIFICATIONS) if side >= 64 else 1.0
    return Draw(specification.seed, split, index, kind.name, side, fields, tuple(views), magnification)


def _rng(seed: int, split: str, *stream: int) -> np.random.Generator:
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(SPLITS.index(split), *stream)))


def _tasks_per_draw(group: Group) -> float:
    layouts = _LAYOUTS[group]
    return sum(len(views) * odds for (_, views), odds in layouts.items()) / sum(layouts.values())


_ODDS = {
    split: {
        name: kind.share / _tasks_per_draw(kind.group) for name, kind in KINDS.items() if kind.split == split
    }
    for split in SPLITS
}
