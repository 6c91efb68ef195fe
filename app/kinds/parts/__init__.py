"""The `parts` kind: what varies independently in frames, motion or a matrix."""

from app.kinds.parts.model import Parts
from app.kinds.parts.schema import PartsSpec

__all__ = ["Parts", "PartsSpec"]
