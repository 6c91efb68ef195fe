"""The `detector` kind: objects from a few boxes, by separable tensor templates."""

from app.kinds.detector.model import DetectorKind
from app.kinds.detector.schema import DetectorSpec

__all__ = ["DetectorKind", "DetectorSpec"]
