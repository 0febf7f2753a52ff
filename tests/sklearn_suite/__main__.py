"""Runs the installed scikit-learn's own tests on this library, with no fallback.

Arguments go to pytest. `failures.toml` must name exactly the tests that fail.
"""

import os
import sys
from contextlib import chdir
from tempfile import TemporaryDirectory

import pytest

import gpu_unsup
from tests.sklearn_suite.judge import SUBJECTS, Judge

if __name__ == "__main__":
    # Without these it skips its tests of float32 and of other libraries' arrays.
    os.environ.update(SKLEARN_RUN_FLOAT32_TESTS="1", SCIPY_ARRAY_API="1")
    options = ["-q", "-p", "no:cacheprovider", "-k", "not cupy"]  # CuPy may lack a GPU.
    arguments = [*options, "--pyargs", *SUBJECTS, *sys.argv[1:]]
    gpu_unsup.patch_sklearn(fallback=False)
    # Elsewhere, so that this project's pytest settings and fixtures do not apply.
    with TemporaryDirectory() as elsewhere, chdir(elsewhere):
        sys.exit(pytest.main(arguments, plugins=[Judge()]))
