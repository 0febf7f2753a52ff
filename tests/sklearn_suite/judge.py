"""A pytest plugin that sees which tests reach this library, and holds them to `failures.toml`."""

import re
import sys
import tomllib
from collections import Counter
from importlib import import_module
from pathlib import Path

import pytest

from gpu_unsup.patching._modules import HOMES

_SCORES = r"(adjusted_rand|\w*mutual_info|calinski_harabasz|davies_bouldin)_score|silhouette_\w+"
# A test counts only if it calls its module's subject, so that the originals earn us no passes.
SUBJECTS = {
    "sklearn.cluster.tests.test_dbscan": "DBSCAN|dbscan",
    "sklearn.cluster.tests.test_hdbscan": "HDBSCAN",
    "sklearn.cluster.tests.test_hierarchical": "AgglomerativeClustering",
    "sklearn.cluster.tests.test_k_means": "(MiniBatch)?KMeans|k_means|kmeans_plusplus",
    "sklearn.decomposition.tests.test_kernel_pca": "KernelPCA",
    "sklearn.decomposition.tests.test_pca": "PCA",
    "sklearn.manifold.tests.test_t_sne": "TSNE|trustworthiness",
    "sklearn.metrics.cluster.tests.test_common": _SCORES,
    "sklearn.metrics.cluster.tests.test_supervised": _SCORES,
    "sklearn.metrics.cluster.tests.test_unsupervised": _SCORES,
    "sklearn.mixture.tests.test_gaussian_mixture": "GaussianMixture",
    "sklearn.mixture.tests.test_mixture": "GaussianMixture",
}
_NOT_COUNTED = ("private", "refused", "not ours")


class Judge:
    def __init__(self):
        table = tomllib.loads(Path(__file__).with_name("failures.toml").read_text("utf-8"))
        self._listed = [
            (pattern, kind, reason)
            for kind, reasons in table.items()
            for reason, patterns in reasons.items()
            for pattern in patterns
        ]
        self._kinds, self._called, self._counts, self._faults = {}, set(), Counter(), []

    @pytest.hookimpl(tryfirst=True)  # Before `-k` deselects any.
    def pytest_collection_modifyitems(self, items):
        for module in {item.module for item in items}:
            _swap_private_imports(module)
        for pattern, kind, reason in self._listed:
            parts = map(re.escape, pattern.split("*"))
            matcher = re.compile(".*".join(parts) + r"(\[.*)?")
            matched = [item for item in items if matcher.fullmatch(item.name)]
            if not matched:
                self._faults.append(f"{pattern} is listed, but there is no such test.")
            for item in matched:
                item.add_marker(pytest.mark.xfail(reason=reason, strict=True))
                self._kinds[item] = kind

    @pytest.fixture(autouse=True)
    def _noting_calls(self):
        """The patch's own report leaves out calls that raise, which many tests are about."""
        from gpu_unsup.patching import _estimators, _fallback

        call = _fallback.ours_or_theirs

        def noting(name, *others):
            self._called.add(name.partition(".")[0])
            return call(name, *others)

        self._called.clear()
        with pytest.MonkeyPatch.context() as patch:
            for module in (_estimators, _fallback):
                patch.setattr(module, "ours_or_theirs", noting)
            yield

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, item):
        report = yield
        if report.when == "call":
            subject = SUBJECTS[item.module.__name__]
            if report.failed:
                self._counts["unexpected"] += 1
            elif hasattr(report, "wasxfail") and item in self._kinds:
                self._counts[self._kinds[item]] += 1
            elif report.passed:
                is_ours = any(re.fullmatch(subject, name) for name in self._called)
                self._counts["passed" if is_ours else "not ours"] += 1
        return report

    def pytest_sessionfinish(self, session):
        if self._faults:
            session.exitstatus = session.exitstatus or pytest.ExitCode.TESTS_FAILED

    def pytest_terminal_summary(self, terminalreporter):
        counts, passed = self._counts, self._counts["passed"]
        counted = counts.total() - sum(counts[kind] for kind in _NOT_COUNTED)
        share = f"{passed} of {counted} counted tests pass ({passed / max(counted, 1):.1%})."
        for line in (share, str(dict(counts.most_common())), *self._faults):
            terminalreporter.write_line(line)


def _swap_private_imports(module):
    """The patch watches only public modules, and a test may take a public name from another."""
    for name, value in list(vars(module).items()):
        home = sys.modules.get(HOMES.get(name, ""))
        if home and vars(home).get(name) is value:
            setattr(module, name, getattr(import_module("gpu_unsup.patching.stand_ins"), name))
