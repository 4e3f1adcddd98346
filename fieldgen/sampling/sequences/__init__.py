"""Sequences in time. The model and its sampler are unchanged: it is their noise that remembers the past.

A `Step` is fitted to a context's consecutive fields, and at every time its noise is standard normal.
So each field is one that the model might have drawn alone, and no run can drift or blow up.
"""

from fieldgen.sampling.sequences._sequencer import Sequencer
from fieldgen.sampling.sequences.step import Step

__all__ = ["Sequencer", "Step"]
