"""Timing this library beside others, for `gpu-unsup bench` and the project's own benchmarks."""

from gpu_unsup.timing._memory import MemoryWatch
from gpu_unsup.timing._ratios import Outcome, duration, fastest, markdown, ratio
from gpu_unsup.timing._worker import Entry, Worker

__all__ = ["Entry", "MemoryWatch", "Outcome", "Worker", "duration", "fastest", "markdown", "ratio"]
