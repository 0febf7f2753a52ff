"""These tests need other large libraries, so they run only when named: `nox -s integration`."""

import os

os.environ.setdefault("JAX_NUM_CPU_DEVICES", "2")  # So that an array can be sharded.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # Or JAX takes most of the GPU.
