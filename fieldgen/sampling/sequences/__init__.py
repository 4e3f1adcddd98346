"""Sequences in time. The model and its sampler are unchanged: it is their noise that remembers the past.

A `Step` is fitted to a context's consecutive fields, which its `Cadence` finds. At every time its noise is
standard normal, so each field is one that the model might have drawn alone, and no run can drift or blow up.
"""

from fieldgen.sampling.sequences._sequencer import Sequencer
from fieldgen.sampling.sequences.cadence import Cadence
from fieldgen.sampling.sequences.step import Step

__all__ = ["Cadence", "Sequencer", "Step"]
