"""Every case, by name. A module of cases lists them in its `CASES`."""

from importlib import import_module
from pkgutil import iter_modules

_MODULES = [import_module(f"{__name__}.{module.name}") for module in iter_modules(__path__)]
CASES = {case.name: case for module in _MODULES for case in getattr(module, "CASES", ())}
