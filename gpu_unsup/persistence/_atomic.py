"""Writing a file whole or not at all."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

# On Windows, a file made in a private folder stays private after it has been moved out.
_FOLDER_MODE = 0o777 if os.name == "nt" else 0o700


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a temporary path of the same name, which becomes `path` if the block finishes.

    Until then, and after an error or Ctrl-C, any file at `path` stays as it was. A replaced
    file keeps its permissions, and a symbolic link keeps pointing at it.

    Raises
    ------
    OSError
        Before the block starts, if `path` cannot be written.
    """
    target = Path(os.path.realpath(path))  # `resolve` raises RuntimeError at a loop of links.
    if not target.parent.is_dir():
        raise FileNotFoundError(f"There is no folder {target.parent}. Create it first.")
    if target.exists() and not (target.is_file() and os.access(target, os.W_OK)):
        raise PermissionError(f"{path} is not a file that can be written. Choose another name.")
    # Beside the target, because a rename is atomic only within one file system.
    folder = target.with_name(f".gpu-unsup-{os.urandom(8).hex()}")
    folder.mkdir(_FOLDER_MODE)
    try:
        draft = Path(folder, Path(path).name)
        yield draft
        with draft.open("rb+") as file:
            os.fsync(file.fileno())  # Or a power cut could leave the new name on an empty file.
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
    finally:
        shutil.rmtree(folder, ignore_errors=True)
