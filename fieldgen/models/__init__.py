"""Score operators: denoisers for whatever distribution their context was drawn from."""

from fieldgen.models._base import Layout, ScoreOperator
from fieldgen.models._registry import create_model

__all__ = ["Layout", "ScoreOperator", "create_model"]
