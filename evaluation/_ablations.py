"""Ways to take one part away from the readout model. Each is a context manager to sample in."""

from unittest.mock import patch

import torch

from fieldgen.models.readout import denoiser, pilot
from fieldgen.models.readout.reading import ContextReading


def no_attention():
    """Every patch of the context gets the same weight."""
    remembering = ContextReading.remembering

    def blind(reading, patches):
        reading = remembering(reading, patches)
        reading.memory[:] = [one._replace(keys=0 * one.keys) for one in reading.memory]
        return reading

    return patch.object(ContextReading, "remembering", blind)


def no_regression():
    """The weights stay at the network's guess, because the prior is certain."""
    regress = denoiser.regress

    def keep_guess(features, targets, guess, precision, draws):
        return regress(features, targets, guess, 1e12 + precision, draws)

    return patch.object(denoiser, "regress", keep_guess)


def no_nudge():
    return patch.object(pilot, "FEEDBACK", 0)


def no_guidance():
    return patch.object(pilot, "GUIDANCE", 0)


def untrained():
    torch.manual_seed(0)
    return patch("fieldgen.models.run_folder.restore")


ABLATIONS = {
    "With attention off": no_attention,
    "Without the regressions on the context": no_regression,
    "Without the pilot's nudge": no_nudge,
    "Without guidance": no_guidance,
    "With the network untrained": untrained,
}
