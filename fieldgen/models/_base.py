"""What every model is: a score operator, which reads a context and then denoises."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, ClassVar, NamedTuple, Self

from pydantic import PositiveInt
from torch import Tensor, nn

from fieldgen.core.errors import FieldgenError
from fieldgen.core.settings import Settings
from fieldgen.datasets import Episode, Family
from fieldgen.datasets.store.symmetries import shifts_both_ways
from fieldgen.diffusion import RECIPES, SAMPLERS, Denoiser, Path, Recipe, diffuse
from fieldgen.diffusion.process import Noise, per_field

_REFLECTIONS = {"flip_x", "flip_y", "transpose"}


class Layout(Settings):
    """What a model knows of its family before it sees a field."""

    channels: PositiveInt
    shape: tuple[PositiveInt, PositiveInt]
    periodic: bool
    symmetries: tuple[str, ...] = ()
    vorticity: bool = False
    value_range: tuple[float, float] | None = None

    @classmethod
    def of(cls, *families: Family) -> Self:
        """The first training task's channels and grid, and of all else what holds for every family."""
        for family in families:
            if "train" not in family.splits:
                raise FieldgenError(f"{family.path} has no train tasks. Give families that have some.")
        firsts = [family.split("train")[0] for family in families]
        claimed = [
            *(family.attrs["symmetries"] for family in families),
            *(task.symmetries for task in firsts),
        ]
        symmetries = [name for name in claimed[0] if all(name in one for one in claimed)]
        vorticity = {family.attrs.get("quantity") == "vorticity" for family in families}
        if len(vorticity) > 1:
            # A mirror negates a vorticity and keeps the sign of all else, so none suits both.
            symmetries = [name for name in symmetries if name not in _REFLECTIONS]
        ranges = [family.attrs.get("value_range") for family in families]
        return cls(
            channels=firsts[0].shape[0],
            shape=firsts[0].shape[1:],
            periodic=all(one.periodic for one in families) and all(task.periodic for task in firsts),
            symmetries=tuple(symmetries),
            vorticity=all(vorticity),
            value_range=ranges[0] if ranges.count(ranges[0]) == len(ranges) else None,
        )

    @property
    def homogeneous(self) -> bool:
        """Whether the statistics are the same at every place."""
        return shifts_both_ways(self.symmetries)


class FrameSizes(NamedTuple):
    """The channels of a frame's views, the channels that it merges, and the length of its summary."""

    views: int
    outputs: int
    summary: int


class Frame(ABC):
    """The coordinates that a model diffuses in, fitted to a batch of contexts.

    Fields and latents have axes (episode, field, channel, y, x).
    """

    summary: Tensor
    """A description of each context, (episode, features), for a network to condition on."""
    path: Callable[[int], Path] = Path.crowded
    """From a number of steps to the angles at which `multistep` calls the denoiser."""

    def __init__(self, context: Tensor, layout: Layout) -> None:
        """Fit the frame to contexts in physical units. It has no weights, and by default no summary."""
        self.summary = context.new_zeros(len(context), 0)

    @staticmethod
    @abstractmethod
    def sizes(layout: Layout) -> FrameSizes:
        """The sizes that a network needs to be built with."""

    @abstractmethod
    def encode(self, fields: Tensor) -> Tensor:
        """From physical units, with NaN in masked cells, to latents of about unit variance."""

    @abstractmethod
    def decode(self, latents: Tensor) -> Tensor:
        """The inverse of `encode`."""

    def views(self, latents: Tensor) -> Tensor:
        """What a network is shown of the latents, stacked as channels."""
        return latents

    def merge(self, outputs: Tensor) -> Tensor:
        """Combine a network's output channels into one latent."""
        return outputs

    def mean_square(self, errors: Tensor) -> Tensor:
        """The loss that errors in latent coordinates amount to."""
        return errors.square().mean()


@dataclass(frozen=True)
class Reading:
    """All that a model keeps of a batch of contexts. It is made once, and used at every step."""

    frame: Frame
    vector: Tensor | None = None
    """(episode, features), added to the time embedding."""
    tokens: list[Tensor] = field(default_factory=list)
    """Sets to attend to, each (episode, token, features)."""


class Tuned(NamedTuple):
    model: "ScoreOperator"
    gain: float
    """The share by which its loss fell, on fields of the context that it was not tuned on."""


class ScoreOperator(nn.Module, ABC):
    """A denoiser for whatever distribution its context was drawn from.

    It works on latents: `reading = read(context)`, and then x = `reading.frame.encode(fields)`. Noisy latents
    are z = cos θ · x + sin θ · ε, where the angle θ runs from 0, which is clean, to π/2, which is pure noise.
    Whatever a model learns, in `prepare` or by training, must be in its parameters and buffers.
    """

    settings_type: ClassVar[type[Settings]] = Settings
    settings_of_older_runs: ClassVar[Mapping[str, Any]] = {}
    """For a setting that was added with a new default, the value that holds in a run stored without it."""
    further_training: ClassVar[Mapping[str, Any]] = {}
    """Training settings that replace the defaults when a run starts from trained weights."""
    serves_any_layout: ClassVar[bool] = False
    """Whether one model can train on families whose channels or periodicity differ."""
    has_idle_weights: ClassVar[bool] = False
    """Whether a step may leave some weights without a gradient, which DDP has to be told."""
    trains_in_cpu_bfloat16: ClassVar[bool] = False
    """Whether convolutions are enough of its cost for bfloat16 to pay on a CPU."""
    trains_in_threads: bool = False
    """Whether threads may compute its loss at once, which needs it to change no state and draw no noise."""
    recipe: Recipe = RECIPES["velocity"]
    calibration_share = 0.0
    """The share of the training budget that is kept for `calibrate`."""

    def __init__(self, layout: Layout, settings: Settings) -> None:
        super().__init__()
        self.layout = layout
        self.settings = settings
        self.name = type(self).__name__
        """The name that it is registered and stored under."""
        self.started_from: dict[str, Any] = {}
        """The checksum, steps, seconds and fingerprints of the run that `load_model` took it from."""

    def prepare(self, tasks: Sequence[Tensor]) -> None:
        """Look at fields of each training task, (field, channel, y, x), once before training."""

    def adapt(self, tasks: Sequence[Tensor]) -> None:
        """Look at them in place of `prepare`, when training starts from the state of a trained run."""

    def calibrate(self, tasks: Sequence[Tensor], effort: float) -> None:
        """Look at the same fields once after training. `effort` is how many fields may be denoised."""

    def compile_network(self) -> None:
        """Pass the costly part to `torch.compile`."""

    def restack(self, layers: int | None, loops: int | None) -> "ScoreOperator":
        """The same weights, cut short after `layers` layers, and with each layer run `loops` times."""
        raise FieldgenError(
            "This model's layers cannot be looped or cut short. Leave out layers and loops, or train "
            "score-layers, witness or anisotropic."
        )

    @abstractmethod
    def read(self, context: Tensor) -> Reading:
        """Read contexts, (episode, field, channel, y, x), in physical units."""

    @abstractmethod
    def velocity(self, noisy: Tensor, angle: Tensor, reading: Reading) -> Tensor:
        """The velocity of noisy latents. `angle` is (episode, field)."""

    def add_noise(self, clean: Tensor, noise: Tensor, angle: Tensor, reading: Reading) -> Tensor:
        """The noisy latents z = cos θ · x + sin θ · ε."""
        return diffuse(clean, noise, angle)[0]

    def denoise(self, noisy: Tensor, angle: Tensor, reading: Reading) -> Tensor:
        """The expected clean latents, E[x | z] = cos θ · z − sin θ · v, where v is the velocity."""
        return per_field(angle.cos()) * noisy - per_field(angle.sin()) * self.velocity(noisy, angle, reading)

    def score(self, noisy: Tensor, angle: Tensor, reading: Reading) -> Tensor:
        """The gradient of the noisy latents' log density, ∇ log p(z) = −z − v / tan θ."""
        return -noisy - self.velocity(noisy, angle, reading) / per_field(angle.tan())

    def denoiser(self, reading: Reading) -> Denoiser:
        """What a sampler needs."""
        return lambda noisy, angle: self.velocity(noisy, noisy.new_full(noisy.shape[:2], angle), reading)

    def sampler(self, reading: Reading, name: str, steps: int | None) -> Callable[[Noise], Tensor]:
        """The function that turns noise into latents, by the sampler of this name."""
        options: dict[str, Any] = {"path": reading.frame.path} if name == "multistep" else {}
        if steps:
            options["steps"] = steps
        return partial(SAMPLERS[name], self.denoiser(reading), **options)

    def serving(self, layout: Layout, wraps: tuple[bool, bool]) -> "ScoreOperator":
        """If it serves any layout, the same weights for this one, which wraps or not along y and x."""
        return self

    def serving_episode(self, episode: Episode) -> "ScoreOperator":
        """Likewise, for an episode's channels and grid."""
        channels, *shape = episode.context.shape[2:]
        own = {"channels": channels, "shape": tuple(shape), "periodic": all(episode.wraps)}
        return self.serving(self.layout.model_copy(update=own), episode.wraps)

    def tuned(self, context: Tensor, steps: int, advance: Callable[[], None], afresh: bool) -> Tuned:
        """A copy that is refined on one context for up to `steps` steps, from random weights if `afresh`.

        `advance` is called after each step.
        """
        raise FieldgenError("This model cannot be tuned. Leave out the run, to tune the shipped model.")

    def loss(self, episode: Episode) -> Tensor:
        """The denoising loss: the mean square of v − (cos θ · ε − sin θ · x) over the episode's queries.

        The recipe sets the angle of each quantile and the weight of each angle, and the frame of each mode.
        """
        model = self.serving_episode(episode)
        reading, angle = model.read(episode.context), self.recipe.angle(episode.quantile)
        noisy, target = diffuse(reading.frame.encode(episode.queries), episode.noise, angle)
        errors = model.velocity(noisy, angle, reading) - target
        return reading.frame.mean_square(errors * per_field(self.recipe.error_scale(angle)))

    def forward(self, episode: Episode) -> Tensor:
        """The `loss`, in the place where DistributedDataParallel looks for it."""
        return self.loss(episode)
