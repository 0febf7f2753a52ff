"""Running code that was written for scikit-learn and umap-learn, without editing it."""

from gpu_unsup.patching._patch import patch_sklearn, unpatch_sklearn
from gpu_unsup.patching._report import Calls, Report, patch_report

__all__ = ["Calls", "Report", "patch_report", "patch_sklearn", "unpatch_sklearn"]
