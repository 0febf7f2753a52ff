"""The library's own exceptions."""


class DeviceError(RuntimeError):
    """A GPU was asked for and cannot be used; the message says what is missing."""


class NoGpuError(DeviceError):
    """There is no GPU to try, which ``device="auto"`` passes over in silence."""


class DeviceMemoryError(MemoryError):
    """The job does not fit in the GPU's memory."""


class ParameterError(ValueError, TypeError):
    """A parameter has the wrong type or value. It is both kinds of error, as scikit-learn's is."""
