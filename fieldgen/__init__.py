"""Generate fields for an unseen regime from a few snapshots, and score them."""

from fieldgen._errors import FieldgenError

__version__ = "0.1.0"
__all__ = ["FieldgenError"]
