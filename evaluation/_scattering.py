"""The shipped model's rival: fields whose wavelet phase harmonics match the context's, by the pywph package.

These are the scattering covariances' close kin (Allys et al. 2020; Regaldo-Saint Blancard et al. 2021). Each
sample starts as a Gaussian with the spectrum of one context field, and descends to that field's statistics.
The samples are then given the context's histogram. That step, the number of scales and the preconditioning
were chosen on validation tasks.
"""

import numpy as np
import pywph
import torch
from scipy.stats import rankdata

SCALES, ORIENTATIONS, ITERATIONS = 4, 4, 60


def scattering_synthesis(context, count, seed=0, scales=SCALES, iterations=ITERATIONS):
    """`count` fields like a periodic `context`, (field, y, x)."""
    centre, spread, shape = context.mean(), context.std(), context.shape[1:]
    examples = torch.tensor((context - centre) / spread, dtype=torch.float32)[np.arange(count) % len(context)]
    operator = pywph.WPHOp(*shape, scales, L=ORIENTATIONS)
    target = operator.apply(examples, norm="auto")
    waves = torch.fft.rfft2(examples)
    turns = torch.fft.rfft2(torch.randn(examples.shape, generator=torch.Generator().manual_seed(seed))).sgn()
    turns[:, 0, 0] = 1
    # The unknown is a half-whitened field, so that weak scales converge nearly as fast as strong ones.
    gain = waves.abs().square().mean(0).pow(0.25)
    gain[0, 0] = 0
    start, change = torch.fft.irfft2(waves * turns, shape), torch.zeros(examples.shape, requires_grad=True)
    optimiser = torch.optim.LBFGS(
        [change], max_iter=iterations, history_size=20, line_search_fn="strong_wolfe"
    )

    def fields():
        return start + torch.fft.irfft2(torch.fft.rfft2(change) * gain / gain.max(), shape)

    def misfit():
        optimiser.zero_grad()
        loss = (operator.apply(fields(), norm="auto") - target).abs().square().sum()
        loss.backward()
        return loss

    optimiser.step(misfit)
    found = fields().detach().numpy()
    return np.quantile(context, (rankdata(found) - 0.5) / found.size).reshape(found.shape)
