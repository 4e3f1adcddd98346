"""Ways to take one part away from the readout model. Each is a context manager to sample in."""

from functools import partial
from unittest.mock import patch

import torch

from fieldgen.models.readout import denoiser, operator, reading


def no_regression():
    """The weights stay at the network's guess, because the prior is certain."""
    regress = denoiser.regress

    def keep_guess(features, targets, guess, precision, draws):
        return regress(features, targets, guess, 1e12 + precision, draws)

    return patch.object(denoiser, "regress", keep_guess)


def no_description():
    """The network is told of a Gaussian with the context's spectrum."""
    portrait = reading.Portrait

    def of_a_gaussian(frame, examples):
        noise = torch.randn(examples.shape, generator=torch.Generator().manual_seed(0))
        return portrait(frame, noise * frame.live)

    return patch.object(reading, "Portrait", of_a_gaussian)


def no_feedback():
    return patch.object(operator, "Course", partial(operator.Course, feedback=0))


def untrained():
    torch.manual_seed(0)
    return patch("fieldgen.models.run_folder.restore")


ABLATIONS = {
    "Without the regressions on the context": no_regression,
    "Without the description of the context": no_description,
    "Without the pilot's feedback": no_feedback,
    "With the network untrained": untrained,
}
