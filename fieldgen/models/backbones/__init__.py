"""Backbones."""

from collections.abc import Callable
from functools import partial

from fieldgen.models._parts import Backbone, Dimensions
from fieldgen.models.backbones._attention_only import SubspaceBlock, UntiedBlock
from fieldgen.models.backbones._gated_unet import GatedUNet
from fieldgen.models.backbones._spherical import SphericalBlock
from fieldgen.models.backbones._transformer import PatchTransformer
from fieldgen.models.backbones._unet import UNet

__all__ = ["BACKBONES", "SphericalBlock", "SubspaceBlock", "UntiedBlock"]

BACKBONES: dict[str, Callable[[Dimensions], Backbone]] = {
    "gated-unet": GatedUNet,
    "unet": UNet,
    "aot-mssa": partial(PatchTransformer, SubspaceBlock),
    "aot-mhsa": partial(PatchTransformer, UntiedBlock),
    "rt": partial(PatchTransformer, SphericalBlock),
    "rt-robust": partial(PatchTransformer, partial(SphericalBlock, robust=True)),
    "aot-mssa-fine": partial(PatchTransformer, SubspaceBlock, patch=2),
    "aot-mhsa-fine": partial(PatchTransformer, UntiedBlock, patch=2),
    "rt-fine": partial(PatchTransformer, SphericalBlock, patch=2),
}
