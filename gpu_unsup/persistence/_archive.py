"""The container: an uncompressed ZIP of two JSON documents and the arrays, as .npy."""

import json
import math
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO
from zipfile import ZIP_STORED, BadZipFile, ZipFile, ZipInfo

import numpy as np
from numpy.lib import format as npy

from gpu_unsup import __version__
from gpu_unsup.persistence._errors import ModelFileError, NewerError
from gpu_unsup.persistence._versions import current_version

_FORMAT = "gpu_unsup model"
_HEADER, _MODEL = "gpu_unsup.json", "model.json"
_ZIP_START, _FIRST_NAME_AT = b"PK\x03\x04", 30
_LONGEST_CAUSE = 160


def is_storable(dtype: np.dtype) -> bool:
    """Whether it is a number that every machine lays out alike."""
    return dtype.kind in "biuf" and dtype.itemsize <= 8


def write(path: Path, model: Any, metadata: dict[str, Any]) -> None:
    """`model` is JSON's types and NumPy arrays. An array that occurs twice is stored once."""
    header = _header(metadata)
    arrays: dict[int, tuple[str, np.ndarray]] = {}

    def refer(array: np.ndarray) -> dict[str, str]:
        return {"array": arrays.setdefault(id(array), (f"{len(arrays)}.npy", array))[0]}

    # A bare ZipInfo has a fixed date, so equal models give equal files.
    with ZipFile(path, "w") as archive:
        archive.writestr(ZipInfo(_HEADER), header)
        archive.writestr(ZipInfo(_MODEL), json.dumps(model, default=refer, allow_nan=False))
        for name, array in arrays.values():
            with archive.open(ZipInfo(name), "w", force_zip64=True) as member:
                npy.write_array(member, array, version=(1, 0), allow_pickle=False)


def _header(metadata: dict[str, Any]) -> str:
    if not isinstance(metadata, dict):
        raise ValueError(f"metadata must be a dict, not a {type(metadata).__name__}.")
    header = {"format": _FORMAT, "version": current_version(), "release": __version__}
    try:
        return json.dumps({**header, "metadata": metadata}, allow_nan=False)
    except (TypeError, ValueError) as error:
        raise ValueError(f"metadata must be something that JSON can hold: {error}.") from error


class Archive:
    """A file whose header has been read. ZIP's checksums are checked as each member is read."""

    def __init__(self, members: ZipFile, n_bytes: int) -> None:
        self._members = members
        self._arrays: dict[str, np.ndarray] = {}
        # With these two checks, a file cannot ask for more memory than its own size warrants.
        if any(info.compress_type != ZIP_STORED for info in members.infolist()):
            raise ValueError("its members have been compressed")
        if sum(max(info.file_size, info.compress_size) for info in members.infolist()) > n_bytes:
            raise ValueError("its members claim more bytes than it has")
        header = json.loads(members.read(_HEADER))
        self.version = header["version"]
        if header["format"] != _FORMAT or type(self.version) is not int or self.version < 1:
            raise ValueError("its header names no known format and version")
        if self.version > current_version():
            raise NewerError(f"format version {self.version}")
        self.metadata: dict[str, Any] = {**header["metadata"]}

    def model(self) -> Any:
        """What `write` was given."""
        return json.loads(self._members.read(_MODEL), object_hook=self._with_array)

    def _with_array(self, node: dict[str, Any]) -> Any:
        if node.keys() != {"array"}:
            return node
        if (name := node["array"]) not in self._arrays:
            self._arrays[name] = self._read_array(name)
        return self._arrays[name]

    def _read_array(self, name: str) -> np.ndarray:
        with self._members.open(name) as member:
            if npy.read_magic(member) != (1, 0):
                raise ValueError(f"{name} is not in version 1.0 of the .npy format")
            shape, _, dtype = npy.read_array_header_1_0(member)
            n_bytes = self._members.getinfo(name).file_size - member.tell()
        if not is_storable(dtype):
            raise ValueError(f"{name} holds {dtype} and not numbers")
        if min(shape, default=0) < 0 or math.prod(shape) * dtype.itemsize != n_bytes:
            raise ValueError(f"{name} has {n_bytes} bytes for the shape {shape}")
        with self._members.open(name) as member:
            array = npy.read_array(member, allow_pickle=False)
        return array.astype(dtype.newbyteorder("="), copy=False)


@contextmanager
def opened(path: str | os.PathLike[str]) -> Iterator[Archive]:
    """Whatever goes wrong in making sense of the file, in the block too, is a `ModelFileError`."""
    with open(path, "rb") as file:
        _check_start(file, path)
        try:
            with ZipFile(file) as members:
                yield Archive(members, os.fstat(file.fileno()).st_size)
        except NewerError as error:
            raise ModelFileError(
                f"{path} needs a newer gpu_unsup: release {__version__} does not know "
                f"{_one_line(str(error))}. Upgrade to open it."
            ) from None
        except MemoryError:
            raise
        except Exception as error:  # zipfile, json and NumPy raise a dozen kinds between them.
            raise ModelFileError(
                f"{path} is damaged: {_one_line(_cause(error))}. Copy or save it again."
            ) from error


def _check_start(file: BinaryIO, path: str | os.PathLike[str]) -> None:
    """The header comes first, so that even a file that was cut short is known for ours."""
    start = file.read(_FIRST_NAME_AT + len(_HEADER))
    if start.startswith(_ZIP_START) and _HEADER.encode().startswith(start[_FIRST_NAME_AT:]):
        return
    if not start:
        what = "it is empty"
    elif start.startswith(b"\x80"):
        what = "it looks like a pickle, which is never opened here because it can run code"
    elif start.startswith(_ZIP_START):
        what = f"it is a ZIP file that does not begin with {_HEADER}"
    else:
        what = f"it begins with {start[:12]!r}"
    raise ModelFileError(f"{path} is not a model written by gpu_unsup.save: {what}.")


def _cause(error: Exception) -> str:
    if isinstance(error, EOFError) or (isinstance(error, BadZipFile) and "not a zip" in str(error)):
        return "its end is missing or overwritten"
    return f"something is missing ({error})" if isinstance(error, KeyError) else str(error)


def _one_line(text: str) -> str:
    """Text that may quote the file, made safe for a terminal."""
    return "".join(c if c.isprintable() else " " for c in text[:_LONGEST_CAUSE]).rstrip(". ")
