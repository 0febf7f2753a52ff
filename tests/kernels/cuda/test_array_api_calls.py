"""What array-api-strict accepts, CuPy's namespace must too: every `xp.` call is bound to it."""

import ast
from pathlib import Path

import pytest

import gpu_unsup
from tests.kernels.cuda.offline import require_cupy
from tests.kernels.cuda.signatures import signature_of

PACKAGE = Path(gpu_unsup.__file__).parent


@pytest.fixture
def xp():
    require_cupy()
    import array_api_compat.cupy

    return array_api_compat.cupy


def is_from_namespace(node):
    return isinstance(node, ast.Attribute) and ast.unparse(node.value).split(".")[-1] == "xp"


def bind_calls(source, xp):
    """Look up each name taken from an `xp`, bind each call, and return the functions called."""
    called = set()
    for node in ast.walk(ast.parse(source)):
        if is_from_namespace(node):
            getattr(xp, node.attr)
        if isinstance(node, ast.Call) and is_from_namespace(node.func):
            signature = signature_of(getattr(xp, node.func.attr))
            keywords = {keyword.arg: None for keyword in node.keywords}
            # A wrapper's **kwargs would take anything, and hand it to CuPy unchecked.
            unknown = keywords.keys() - signature.parameters.keys()
            if unknown:
                raise TypeError(f"{ast.unparse(node)}: CuPy's has no {unknown}")
            signature.bind(*node.args, **keywords)
            called.add(node.func.attr)
    return called


def test_every_array_api_call_exists_in_cupy(xp):
    called = set().union(*(bind_calls(p.read_text("utf-8"), xp) for p in PACKAGE.rglob("*.py")))
    assert {"argmax", "astype", "concat", "searchsorted", "take", "where"} <= called


@pytest.mark.parametrize(
    "call", ["xp.no_such", "d.xp.take(a)", "xp.empty(1, colour=2)", "xp.sqrt()"]
)
def test_a_wrong_call_is_noticed(xp, call):
    with pytest.raises((AttributeError, TypeError)):
        bind_calls(call, xp)
