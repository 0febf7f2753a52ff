"""A pytest plugin for compute-sanitizer, which cannot see an overrun inside CuPy's memory pool."""


def pytest_configure() -> None:
    import cupy

    cupy.cuda.set_allocator(None)
