"""Signatures of CuPy's functions, most of which are compiled and have only a docstring."""

import inspect
import re

from tests.kernels.cuda.offline import require_cupy


def signature_of(function):
    if isinstance(function, require_cupy().ufunc):
        inputs = [f"x{i}" for i in range(function.nin)]
        return _parse([*inputs, "/", "out=None", "*", "dtype=None"])
    try:
        return inspect.signature(function)
    except ValueError:
        pass
    # Cython writes the signature on the first line. Where that ends in **kwargs, CuPy spells it
    # out on a later one.
    lines = re.findall(r"^[\w.]+\((.*)\)(?: -> .*)?$", function.__doc__, re.MULTILINE)
    return _parse(lines[1 if "**kwargs" in lines[0] else 0].replace("\\", "").split(", "))


def _parse(declarations):
    parameters = []
    for declaration in filter(None, declarations):
        name, has_default, _ = declaration.partition("=")
        parameters.append(name.split(":")[0].split()[-1] + "=None" * bool(has_default))
    return inspect.signature(eval(f"lambda {', '.join(parameters)}: None"))
