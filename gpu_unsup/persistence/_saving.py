"""The public functions. They import the rest when called, so that `replacing` costs no NumPy."""

import os
from typing import Any

from gpu_unsup.persistence._atomic import replacing


def save(
    model: Any, path: str | os.PathLike[str], *, metadata: dict[str, Any] | None = None
) -> None:
    """Write a fitted model to one file, which every later release opens on any machine.

    Parameters
    ----------
    model : estimator or Pipeline
        A fitted estimator of this library, or a scikit-learn `Pipeline` of them.
    path : str or path
        Replaced in one step: after any error, an earlier file is intact.
    metadata : dict, optional
        Anything that JSON can hold. `gpu_unsup.persistence.read_metadata` returns it.

    Raises
    ------
    ValueError
        If the model is not fitted, or holds code, such as a callable metric or another
        library's step. The message names the part.

    Examples
    --------
    >>> import tempfile, gpu_unsup
    >>> model = gpu_unsup.KMeans(2, init=[[0.0], [9.0]]).fit([[0.0], [1.0], [8.0], [9.0]])
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     gpu_unsup.save(model, f"{folder}/two.model")
    ...     gpu_unsup.load(f"{folder}/two.model").predict([[7.0], [2.0]]).tolist()
    [1, 0]
    """
    from gpu_unsup.persistence import _archive, _models

    with replacing(path) as draft:
        _archive.write(draft, _models.describe(model), {} if metadata is None else metadata)


def load(path: str | os.PathLike[str]) -> Any:
    """The model that `save` wrote, with NumPy arrays and the default `device`.

    Nothing in the file is imported or run.

    Raises
    ------
    gpu_unsup.persistence.ModelFileError
        A `ValueError`: the file is damaged, is no saved model, or needs a newer release.
    """
    from gpu_unsup.persistence import _archive, _models

    with _archive.opened(path) as archive:
        return _models.restore(archive.model(), archive.version)


def read_metadata(path: str | os.PathLike[str]) -> dict[str, Any]:
    """The `metadata` given to `save`, or an empty dict. The model itself is not read."""
    from gpu_unsup.persistence import _archive

    with _archive.opened(path) as archive:
        return archive.metadata
