"""Backbones."""

from collections.abc import Callable

from fieldgen.models._parts import Backbone, Dimensions
from fieldgen.models.backbones._gated_unet import GatedUNet

BACKBONES: dict[str, Callable[[Dimensions], Backbone]] = {"gated-unet": GatedUNet}
