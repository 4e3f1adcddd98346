"""The two learned parts of a network: a reader of contexts, and a backbone."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

from torch import Tensor, nn

from fieldgen.models._base import Layout


@dataclass(frozen=True)
class Dimensions:
    """What a reader or a backbone is built from."""

    layout: Layout
    inputs: int
    """Features of the maps that the backbone is given."""
    outputs: int
    """Features of the maps that it returns."""
    embedding: int
    widths: tuple[int, ...]
    depth: int
    token_widths: tuple[int, ...] = ()
    """Features of each set of tokens that the reader makes, the finest first."""


class Reader(nn.Module, ABC):
    """Describes a context, in a way that does not depend on the order of its fields."""

    token_widths: tuple[int, ...] = ()

    def prepare(self, tasks: Sequence[Tensor]) -> None:
        """Look at fields of each training task, (field, channel, y, x) in physical units, before training."""

    @abstractmethod
    def forward(self, latents: Tensor, context: Tensor) -> tuple[Tensor | None, list[Tensor]]:
        """Return a vector to add to the embedding, (episode, embedding), and sets of tokens.

        The context comes as latents and in physical units, each (episode, field, channel, y, x).
        """


class Backbone(nn.Module, ABC):
    """Maps noisy fields to predictions, given an embedding and the reader's tokens."""

    @abstractmethod
    def forward(self, maps: Tensor, embedding: Tensor, tokens: Sequence[Tensor]) -> Tensor:
        """`maps` is (episode · field, y, x, inputs), and `embedding` is (episode · field, embedding)."""
