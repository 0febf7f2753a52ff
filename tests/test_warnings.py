"""A warning names the user's line, however the call reached the estimator."""

import numpy as np
import pytest
from sklearn.pipeline import make_pipeline

from gpu_unsup import GaussianMixture, KMeans, KMedoids, adjusted_rand_score, k_means

EQUAL = np.ones((9, 2))
CALLS = {
    "fit": lambda: KMedoids(2).fit(EQUAL),
    "fit_predict": lambda: GaussianMixture(max_iter=1, tol=0).fit_predict(EQUAL),
    "fit_transform": lambda: KMeans(2).fit_transform(EQUAL),
    "pipeline": lambda: make_pipeline(KMeans(2), "passthrough").fit(EQUAL),
    "function of an estimator": lambda: k_means(EQUAL, 2),
    "metric": lambda: adjusted_rand_score([0.5, 1.5], [0, 1]),
}


@pytest.mark.parametrize("name", CALLS)
def test_the_line_is_the_callers(name):
    with pytest.warns(UserWarning, match="distinct|converge") as seen:
        CALLS[name]()
    assert {warning.filename for warning in seen} == {__file__}
