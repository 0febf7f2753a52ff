"""Turning the patch on and off."""

import os
from contextlib import AbstractContextManager

from gpu_unsup.patching import _modules, _report, _settings
from gpu_unsup.patching._settings import Settings


def patch_sklearn(*, fallback: bool = True) -> AbstractContextManager[None]:
    """Make later imports from scikit-learn and umap-learn give classes and functions that run here.

    It takes effect at once, and imports neither library. Calling it again only sets `fallback`.

    Parameters
    ----------
    fallback : bool, default=True
        Whether a call that this library refuses goes to the original. If False, it raises.

    Returns
    -------
    context manager
        May be ignored. At the end of a `with` block, things are as they were before the call.

    Examples
    --------
    >>> import gpu_unsup
    >>> with gpu_unsup.patch_sklearn():
    ...     from sklearn.metrics import adjusted_rand_score
    ...     adjusted_rand_score([0, 0, 1], [1, 1, 0])
    1.0
    """
    before = _settings.current() if _modules.is_watching() else None
    if before is None:
        _report.start_afresh()
    settings = before or Settings(True, os.getpid(), _report.folder_of(os.getpid()))
    _apply(settings._replace(fallback=bool(fallback)))
    return _Undo(before)


def unpatch_sklearn() -> None:
    """Undo `patch_sklearn`. Names imported under it, and their models, go on running here."""
    _apply(None)


class _Undo(AbstractContextManager[None]):
    def __init__(self, before: Settings | None) -> None:
        self._before = before

    def __enter__(self) -> None:
        return None

    def __exit__(self, *error: object) -> None:
        _apply(self._before)

    def __repr__(self) -> str:  # A notebook shows it.
        return "<scikit-learn patched by gpu_unsup>"


def _apply(settings: Settings | None) -> None:
    _settings.publish(settings)
    if settings:
        _modules.watch()
    else:
        _modules.stop_watching()
