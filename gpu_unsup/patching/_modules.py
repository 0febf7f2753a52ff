"""Making scikit-learn's and umap-learn's public modules hand out stand-ins.

No module's contents change, only its class, which answers according to who asks. So the libraries'
own code gets the originals whenever it imports them, and nothing is left to put back.
"""

import sys
from collections.abc import Sequence
from copy import copy
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import FrameType, ModuleType
from typing import Any

import gpu_unsup
from gpu_unsup._core.absent import is_spelled_out

_FAMILIES = (
    "cluster",
    "decomposition",
    "manifold",
    "metrics",
    "mixture",
    "neighbors",
    "preprocessing",
)
# Where to look for the original of each of our names. Some, such as `KMedoids`, have none.
HOMES = {
    name: "umap" if name == "UMAP" else f"sklearn.{family}"
    for family in _FAMILIES
    for name in gpu_unsup._SUBPACKAGES[family]
}
_WATCHED = {*HOMES.values(), "sklearn.metrics.cluster", "sklearn.metrics.pairwise", "umap.umap_"}
LIBRARIES = {"sklearn": "scikit-learn", "umap": "umap-learn"}
_GET_ORIGINALS = {*LIBRARIES, "pynndescent", "gpu_unsup", "importlib", "inspect"}


class _Watched(ModuleType):
    def __getattribute__(self, name: str) -> Any:
        value = super().__getattribute__(name)
        if name in HOMES and is_watching() and _gets_stand_in(sys._getframe(1), self, value):
            return getattr(import_module("gpu_unsup.patching.stand_ins"), name)
        return value


def _gets_stand_in(asker: FrameType, module: ModuleType, value: Any) -> bool:
    defined_in = getattr(value, "__module__", None) or ""
    if defined_in.partition(".")[0] not in LIBRARIES:  # Someone else has replaced it.
        return False
    # Pickle looks a name up where it was defined, and must find the very object.
    if defined_in == module.__name__ and not is_spelled_out(asker):
        return False
    path = str(asker.f_globals.get("__name__")).split(".")
    return path[0] not in _GET_ORIGINALS or "tests" in path


class _Finder:
    """Watches modules as they are imported, so that the patch itself need import none."""

    @classmethod
    def find_spec(
        cls, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name not in _WATCHED:
            return None
        later = sys.meta_path[sys.meta_path.index(cls) + 1 :]
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in later)), None)
        if spec and spec.loader:
            loader: Any = copy(spec.loader)  # An archive's loader serves other modules too.
            loader.create_module = _create_watched
            spec.loader = loader
        return spec


def _create_watched(spec: ModuleSpec) -> ModuleType:
    return _Watched(spec.name)


def is_watching() -> bool:
    return _Finder in sys.meta_path


def watch() -> None:
    if not is_watching():
        sys.meta_path.insert(0, _Finder)
        _change_class(ModuleType, _Watched)


def stop_watching() -> None:
    if is_watching():
        sys.meta_path.remove(_Finder)
        _change_class(_Watched, ModuleType)


def _change_class(old: type[ModuleType], new: type[ModuleType]) -> None:
    for name in _WATCHED:
        if type(sys.modules.get(name)) is old:
            sys.modules[name].__class__ = new
