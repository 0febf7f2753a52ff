"""A host emulator for the CUDA bodies. docs/cuda.md says what it models and what it does not."""

from tests.emulator.build import EmulationError
from tests.emulator.device import ORDERS, EmulatedDevice

# One object, as `open_gpu` promises.
EMULATED = EmulatedDevice()

__all__ = ["EMULATED", "ORDERS", "EmulatedDevice", "EmulationError"]
