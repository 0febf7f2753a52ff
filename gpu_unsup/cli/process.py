"""What a command may do to start and end sooner, as the process is its own. A library may not."""

import atexit
import gc
import sys
from importlib import import_module
from importlib.abc import MetaPathFinder
from types import ModuleType
from typing import Any

_NEVER = 2**30


def streamline() -> None:
    # Imports make half a million lasting objects. Each full collection goes through them all, and
    # the interpreter's exit makes several. Outputs are closed by then, and not by the collector.
    gc.set_threshold(*gc.get_threshold()[:2], _NEVER)
    atexit.register(gc.freeze)
    # scikit-learn imports both, and pyarrow the first, for features that no command uses.
    sys.meta_path.insert(0, _WithoutPandas())
    _import_on_first_use("scipy.stats")


class _WithoutPandas(MetaPathFinder):
    """Commands run as they do where pandas, which no extra of theirs brings, is not installed."""

    def find_spec(self, name: str, *_: Any, **__: Any) -> None:
        if name == "pandas":
            raise ModuleNotFoundError("The commands run without pandas.", name=name)


def _import_on_first_use(name: str) -> None:
    """`importlib.util.LazyLoader` will not do: in Python 3.11, a second import counts as use."""

    class StandIn(ModuleType):
        def __getattr__(self, attribute: str) -> Any:
            if attribute == "__file__":  # `inspect` asks every module for it.
                raise AttributeError(attribute)
            if sys.modules.get(name) is self:
                del sys.modules[name]
            return getattr(import_module(name), attribute)

    sys.modules.setdefault(name, StandIn(name))
