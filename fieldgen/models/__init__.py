"""Score operators: denoisers for whatever distribution their context was drawn from."""

from fieldgen.core.devices import choose_device
from fieldgen.models._base import Frame, FrameSizes, Layout, Reading, ScoreOperator, Tuned
from fieldgen.models._network import NetworkOperator
from fieldgen.models._parts import Backbone, Dimensions, Reader
from fieldgen.models.frames.standard import StandardFrame
from fieldgen.models.papers.manifold import denoise
from fieldgen.models.registry import create_model, register
from fieldgen.models.run_folder import load_model

__all__ = [
    "Backbone",
    "Dimensions",
    "Frame",
    "FrameSizes",
    "Layout",
    "NetworkOperator",
    "Reader",
    "Reading",
    "ScoreOperator",
    "StandardFrame",
    "Tuned",
    "choose_device",
    "create_model",
    "denoise",
    "load_model",
    "register",
]
