"""`python -m tests.persistence.record` writes the fixtures that the current format lacks.

Each holds its own answers as metadata. A file that a release has carried is never written again.
"""

from pathlib import Path

import numpy as np

import gpu_unsup
from gpu_unsup.persistence._versions import current_version
from tests.persistence.cases import CASES, answers
from tests.persistence.comparing import leaves

FIXTURES = Path(__file__).parent / "fixtures"


def fixture_for(name):
    return FIXTURES / f"v{current_version()}" / f"{name}.model"


def as_json(found):
    """Numbers as flat lists, with stand-ins for those that JSON lacks."""
    return {
        path: x if isinstance(x, str | None) else _finite(x) for path, x in leaves(found).items()
    }


def _finite(numbers):
    flat = np.ravel(numbers).astype(np.float64)
    return np.nan_to_num(flat, nan=-1e300, posinf=1e301, neginf=-1e301).tolist()


if __name__ == "__main__":
    for name, case in CASES.items():
        if not (path := fixture_for(name)).exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            gpu_unsup.save(case.fitted(), path, metadata=as_json(answers(case.fitted(), case)))
