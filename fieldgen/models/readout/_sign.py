"""Which way up to show a channel to the network, so that it need not learn a field and its negative apart."""

import torch
from torch import Tensor

from fieldgen.models.readout.basis import Basis


def upright(modes: Tensor, basis: Basis) -> Tensor:
    """For each channel of (episode, field, channel, mode), 1 or −1.

    Two statistics change their sign with the field's: its skewness, and the rate at which it would sharpen
    itself if it were a vorticity. The sign is that of the sum of their t-scores over the fields, so it
    follows whichever the fields agree on.
    """
    squares = basis.wavenumber.square()
    modes = modes * (squares > 0)
    field, along_y, along_x = basis.derivatives(modes, (0, 0), (1, 0), (0, 1))
    stream_y, stream_x = basis.derivatives(modes / squares.clamp_min(squares[1]), (1, 0), (0, 1))
    pairs = (
        (field, field.square()),
        (basis.to_cells(modes * squares), stream_y * along_x - stream_x * along_y),
    )
    cosines = torch.stack([torch.cosine_similarity(a.flatten(3), b.flatten(3), 3, 1e-30) for a, b in pairs])
    scores = cosines.mean(2, keepdim=True) / (cosines.std(2, keepdim=True) + 1e-3)
    return torch.where(scores.sum(0) < 0, -1.0, 1.0)[..., None]
