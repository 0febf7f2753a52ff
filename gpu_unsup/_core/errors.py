"""The library's own exceptions, and the one way in which it warns."""

import inspect
import warnings

# Frames that lie between a user's line and a warning: wrappers, `set_output` and Pipelines.
_GO_BETWEENS = ("gpu_unsup", "contextlib", "sklearn", "joblib")


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn at the user's own line, however deep the call is."""
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").partition(".")[0] in _GO_BETWEENS:
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


class DeviceError(RuntimeError):
    """A GPU was asked for and cannot be used; the message says what is missing."""


class NoGpuError(DeviceError):
    """There is no GPU to try, which ``device="auto"`` passes over in silence."""


class DeviceMemoryError(MemoryError):
    """The job does not fit in the GPU's memory."""


class ParameterError(ValueError, TypeError):
    """A parameter has the wrong type or value. It is both kinds of error, as scikit-learn's is."""
