"""Buffers that not every stored run has."""

from typing import Any

from torch import Tensor, nn


def optional_buffer(module: nn.Module, name: str, default: Tensor) -> None:
    """Register a buffer. A run that was saved without it opens with `default`, and samples as it did."""

    def fill(owner: nn.Module, state: dict[str, Tensor], prefix: str, *_: Any) -> None:
        owner.get_buffer(name).resize_(state.setdefault(prefix + name, default).shape)

    module.register_buffer(name, default.clone())
    module.register_load_state_dict_pre_hook(fill)
