"""Softmax attention from the patches of a noisy field to the clean patches of its context.

Let k be a clean patch's features, at unit variance, and q those of an estimate that holds the share ρ of that
variance. If q were the estimate of k, it would be normal with mean ρ k and variance ρ (1 − ρ). So

    weight of k ∝ exp Σ γ (q k − ρ k² / 2),        γ = 1 / (1 − ρ)

is the posterior over the context's patches: the kernel estimator of Xu et al. (arXiv 2610.13690), on patches.
Training starts from there. It learns the features, the temperatures, corrections to k and q, and what to take
from a patch beside its cells.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from fieldgen.models.backbones.layers import normalise, zeroed
from fieldgen.models.readout.basis import Wraps

_STRIDE, _COMPARED, _COPIED = 4, 12, 8
"""Patches lie this many cells apart. They are compared over a wider square than is taken from them."""
_FEATURES, _TRAITS, _ENCODED = 32, 32, 128
_SHARPNESS, _MISMATCH = 0.5, 0.25
"""γ starts as the first over (1 − ρ + the second), since no patch of a small context fits exactly. Of the
values tried with no training, these denoised the validation kinds best."""
_WEIGHTS_AT_ONCE = 2**19
"""So many weights fit in a CPU's cache."""
_GOLDEN = (math.sqrt(5) - 1) / 2


class Patches(NamedTuple):
    """Axes are (context, patch, ...), where each channel of each episode is a context."""

    keys: Tensor
    values: Tensor
    """The cells that are copied, and then learned traits, whose mean tells how well the matches agree."""
    sources: Tensor
    """The example that each patch was cut from."""
    gain: Tensor
    """What brings each feature to unit variance."""
    summary: Tensor


class PatchAttention(nn.Module):
    """Its cost is the cells times a fixed number of patches, however large the context."""

    def __init__(self, width: int, embedding: int) -> None:
        super().__init__()
        self.filters = nn.Parameter(_windowed_cosines())
        self.encode = nn.Sequential(
            nn.Linear(_COMPARED**2, _ENCODED), nn.SiLU(), nn.Linear(_ENCODED, _ENCODED), nn.SiLU()
        )
        self.embed = nn.Linear(_ENCODED, embedding)
        self.key = zeroed(nn.Linear(_ENCODED, _FEATURES))
        self.traits = nn.Linear(_ENCODED, _TRAITS)
        self.query = zeroed(nn.Linear(width, _FEATURES))
        self.temperatures = zeroed(nn.Linear(embedding, 2 * _FEATURES))
        self.output = nn.Sequential(
            nn.Linear(_COPIED**2 + _TRAITS + _FEATURES, width), nn.SiLU(), zeroed(nn.Linear(width, width))
        )

    def remember(self, fields: Tensor, sources: Tensor, wraps: Wraps, count: int) -> Patches:
        """Cut patches from places that are spread evenly over (context, field, y, x)."""
        height, width = fields.shape[-2:]
        total = fields.shape[1:].numel()
        step = round(total * _GOLDEN)
        while math.gcd(step, total) > 1:
            step += 1
        places = torch.arange(min(count, total), device=fields.device) * step % total
        field = places // (height * width)
        patches = _windows(fields, wraps, 1)[:, field, places // width % height, places % width]
        keys = functional.linear(patches.flatten(2), self.filters)
        gain = (keys.float().square().mean(1, keepdim=True) + 0.01).rsqrt().to(keys.dtype)
        encoded = self.encode(patches.flatten(2))
        values = torch.cat([_middle(patches).to(keys.dtype), self.traits(encoded)], -1)
        keys = keys * gain + self.key(encoded)
        return Patches(keys, values, sources[:, field], gain, self.embed(encoded.mean(1)))

    def forward(
        self,
        hidden: Tensor,
        fields: Tensor,
        patches: Patches,
        embedding: Tensor,
        sources: Tensor | None,
        wraps: Wraps,
    ) -> tuple[Tensor, Tensor]:
        """A change to `hidden`, (context, field, row, column, feature), and one to the estimates.

        `fields` is (context, field, y, x). It has the estimates, and then two probes that measure ρ: a field
        with the estimates' spectrum, and the same with the clean one.
        """
        windows = _windows(fields, wraps, _STRIDE)
        features = functional.linear(windows.flatten(4), self.filters)
        features = features * patches.gain[:, None, None].to(features.dtype)
        known, whole = features[:, -2:].detach().float().square().mean((2, 3)).unbind(1)
        share = (known / whole.clamp_min(1e-12)).clamp_max(1)
        sharper, fuller = self.temperatures(embedding).float().chunk(2, -1)
        sharpness = _SHARPNESS * sharper.clamp_max(3).exp() / (1 - share + _MISMATCH)
        bias = -(patches.keys.square() * (sharpness * share * fuller.sigmoid())[:, None]).sum(-1)[:, None]
        if sources is not None:
            bias = torch.where(sources[..., None] == patches.sources[:, None], -1e4, bias)
        queries = features[:, :-2] + self.query(normalise(hidden))
        sharpened = (queries * sharpness[:, None, None, None]).to(queries.dtype)
        found = _attend(sharpened.flatten(2, 3), patches, bias.to(queries.dtype))
        cells, traits = found.unflatten(2, hidden.shape[2:4]).split([_COPIED**2, _TRAITS], -1)
        change = cells - _middle(windows[:, :-2]).to(found.dtype)
        blended = _blend(change.float(), fields.shape[-2:], wraps)
        return self.output(torch.cat([change, traits, queries], -1)), blended


def _attend(queries: Tensor, patches: Patches, bias: Tensor) -> Tensor:
    """Queries are (context, field, query, feature), and the bias (context, field or 1, patch)."""
    whole = torch.is_grad_enabled() or not queries.is_cpu
    rows = _WEIGHTS_AT_ONCE * (2**9 if whole else 1) // (queries.shape[:2].numel() * bias.shape[-1])
    keys, values, found = patches.keys.to(queries.dtype).mT, patches.values.to(queries.dtype), []
    for some in queries.split(max(rows, 16), 2):
        logits = (some.flatten(1, 2) @ keys).unflatten(1, some.shape[1:3]) + bias[:, :, None]
        weights = logits.softmax(-1, logits.dtype)
        found.append((weights.flatten(1, 2) @ values).unflatten(1, some.shape[1:3]))
    return torch.cat(found, 2)


def on_grid(places: Tensor, side: int, wraps: bool) -> Tensor:
    """Places beyond the edge wrap round, or are mirrored."""
    return places % side if wraps else torch.minimum(places % (2 * side), (-1 - places) % (2 * side))


def _windows(fields: Tensor, wraps: Wraps, stride: int) -> Tensor:
    """From (..., y, x) to (..., row, column, y, x)."""
    for axis in (-2, -1):
        side = fields.shape[axis]
        places = torch.arange((side - 1) // stride * stride + _COMPARED, device=fields.device) - _STRIDE
        fields = fields.index_select(axis, on_grid(places, side, wraps[axis]))
    return fields.unfold(-2, _COMPARED, stride).unfold(-2, _COMPARED, stride)


def _middle(patches: Tensor) -> Tensor:
    margin = (_COMPARED - _COPIED) // 2
    return patches[..., margin:-margin, margin:-margin].flatten(-2)


def _blend(patches: Tensor, shape: torch.Size, wraps: Wraps) -> Tensor:
    """Add patches, (..., row, column, cell), up into fields, under a Hann window that sums to one."""
    offsets = torch.arange(_COPIED, device=patches.device)
    window = torch.sin((offsets + 0.5) * math.pi / _COPIED).square()
    fields = (patches.unflatten(-1, (_COPIED, _COPIED)) * (window[:, None] * window)).transpose(-3, -2)
    fields = fields.flatten(-4, -3).flatten(-2)
    for side, wrapping in zip(shape, wraps, strict=True):
        starts = torch.arange(0, side, _STRIDE, device=patches.device) - (_COPIED - _STRIDE) // 2
        places = on_grid((starts[:, None] + offsets).flatten(), side, wrapping)
        fields = fields.new_zeros(*fields.shape[:-2], side, fields.shape[-1]).index_add(-2, places, fields).mT
    return fields


def _windowed_cosines() -> Tensor:
    """The smoothest cosine modes of a patch under a Gaussian window, as (feature, cell)."""
    cells = torch.arange(_COMPARED) + 0.5
    window = torch.exp(-0.5 * ((cells - _COMPARED / 2) / (_COMPARED / 3.5)).square())
    waves = functional.normalize(torch.cos(math.pi / _COMPARED * (cells - 0.5)[:, None] * cells) * window)
    modes = sorted(((y, x) for y in range(_COMPARED) for x in range(_COMPARED)), key=lambda m: math.hypot(*m))
    return torch.stack([torch.outer(waves[y], waves[x]).flatten() for y, x in modes[:_FEATURES]])
