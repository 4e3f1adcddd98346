"""Simulate some of a task's trajectories. This is what a worker runs."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from fieldgen.core.errors import FieldgenError
from fieldgen.datasets.sources.simulated import gpus
from fieldgen.datasets.sources.simulated.plan import PlannedTask, Sampling
from fieldgen.solvers import Equation, resample

# Sets the stream of a trajectory's random forcing apart from that of its start.
_NOISE = 1


@dataclass(frozen=True)
class Simulation:
    """A task's solver. A trajectory depends only on the settings, the parameters and its own index."""

    sampling: Sampling
    task: PlannedTask
    on_gpu: bool = False

    @property
    def solver(self) -> Equation:
        return self.task.system.equation()

    def start(self, indices: Iterable[int]) -> np.ndarray:
        """The initial fields of some trajectories, on the solver's grid."""
        task = self.task
        seeds = (np.random.SeedSequence(self.sampling.seed, spawn_key=(*task.stream, i)) for i in indices)
        draws = (np.asarray(task.system.initial(np.random.default_rng(seed)), np.float32) for seed in seeds)
        fields, channels = np.stack([resample(draw, task.grid) for draw in draws]), len(self.solver.channels)
        if fields.shape[1:-2] != ((channels,) if channels > 1 else ()):
            raise FieldgenError(
                f"initial does not fit the equation's {channels} channel(s). Return an array with axes "
                f"{f'({channels}, y, x)' if channels > 1 else '(y, x)'}."
            )
        return fields

    def advance(self, fields: np.ndarray, time: float, start: float = 0.0, first: int = 0) -> np.ndarray:
        """The fields, `time` after `start`, of the trajectories from `first` on."""
        keys = ((*self.task.stream, first + index, _NOISE) for index in range(len(fields)))
        seeds = [
            np.random.SeedSequence(self.sampling.seed, spawn_key=key).generate_state(1, np.uint64)
            for key in keys
        ]
        dt = self.task.system.fixed_step()
        solve = partial(self.solver.solve, time=time, dt=dt, start=start, seed=np.concatenate(seeds))
        if not self.on_gpu:
            return solve(fields)
        import torch

        return solve(torch.as_tensor(fields, device=gpus.own_device())).cpu().numpy()

    def stored(self, fields: np.ndarray) -> np.ndarray:
        """The fields at the family's resolution."""
        return resample(fields, self.sampling.resolution)

    def snapshots(self, first: int, lengths: Sequence[int], spin_up: float, spacing: float) -> np.ndarray:
        """Stored fields of consecutive trajectories, `lengths` from each, with time running fastest."""
        fields, frames = self.start(range(first, first + len(lengths))), []
        for index in range(max(lengths)):
            time, start = (spacing, spin_up + (index - 1) * spacing) if index else (spin_up, 0.0)
            fields = self.advance(fields, time, start, first)
            frames.append(self.stored(fields))
        return np.stack(frames, 1)[np.arange(len(frames)) < np.array(lengths)[:, None]]
