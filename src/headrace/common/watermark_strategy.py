"""Timestamps and watermarks."""

from headrace._engine.core.elements import Watermark
from headrace._engine.core.unsupported import unsupported_class
from headrace._engine.core.watermarks import (
    TimestampAssigner,
    WatermarkGenerator,
    WatermarkOutput,
    WatermarkStrategy,
)

__all__ = [
    "AssignerWithPeriodicWatermarksWrapper",
    "TimestampAssigner",
    "Watermark",
    "WatermarkGenerator",
    "WatermarkOutput",
    "WatermarkStrategy",
]

AssignerWithPeriodicWatermarksWrapper = unsupported_class(
    "AssignerWithPeriodicWatermarksWrapper", "Use WatermarkStrategy.for_generator()."
)
