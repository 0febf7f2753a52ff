"""Finding elbows, and admitting to none."""

import numpy as np
import pytest

from gpu_unsup import KMeans, MiniBatchKMeans, choose_k
from gpu_unsup.model_selection import NoElbowWarning
from tests.samples import blobs


def elbow(X, ks, n_init=3):
    return choose_k(KMeans(n_init=n_init, random_state=0, device="cpu"), X, ks, verbose=False)


@pytest.mark.parametrize(("d", "k"), [(2, 2), (3, 4), (10, 7), (50, 12)])
def test_blobs_are_counted_whatever_the_range(d, k):
    X = blobs(300, d, k, spread=np.sqrt(d) / 2, seed=1)[0]
    for ks in (range(1, k + 8), range(k, k + 3), range(max(1, k - 2), k + 1)):
        choice = elbow(X, ks)
        assert (choice.best_k, choice.has_clear_elbow) == (k, True)
        assert choice.best_estimator.n_clusters == k
        assert choice.ks.tolist() == list(ks)


@pytest.mark.parametrize("d", [1, 2, 3, 10, 50])
@pytest.mark.parametrize("shape", ["uniform", "normal"])
def test_one_cloud_has_no_elbow(shape, d):
    X = getattr(np.random.default_rng(d), shape)(size=(400, d))
    X[:, 0] *= 1 + d % 2  # Stretching is not clustering.
    with pytest.warns(NoElbowWarning, match="no clear elbow from k=1 to 10"):
        choice = elbow(X, range(1, 11), n_init=1)
    assert choice.has_clear_elbow is False
    assert "no clear elbow" in repr(choice)


def test_three_clusters_in_the_plane():
    corners = np.array([[0, 0], [6, 0], [3, 5.2]])
    X = corners[np.arange(600) % 3] + 0.7 * np.random.default_rng(0).normal(size=(600, 2))
    choice = elbow(X, range(1, 8))
    assert (choice.best_k, choice.has_clear_elbow) == (3, True)


def test_a_cosine_elbow_ignores_the_rows_lengths():
    X = blobs(300, 10, 4)[0] * np.geomspace(1e-3, 1e3, 300)[:, None]
    model = MiniBatchKMeans(metric="cosine", compute_labels=False, n_init=3, random_state=0)
    assert choose_k(model, X, range(2, 7), criterion="elbow", verbose=False).best_k == 4


def test_clusters_along_a_line():
    X = np.random.default_rng(0).uniform(size=(300, 1)) + 4 * (np.arange(300)[:, None] % 3)
    choice = elbow(X, range(1, 8))
    assert (choice.best_k, choice.has_clear_elbow) == (3, True)


def test_an_elbow_outside_the_range_is_not_chosen():
    with pytest.warns(NoElbowWarning):
        assert elbow(blobs(200, 10, 6)[0], range(7, 11)).best_k in range(7, 11)


def test_coarse_steps_and_any_unit():
    X = blobs(400, 10, 15)[0]
    for unit in (1e-40, 1e40):
        assert elbow(X * unit, [25, 5, 15, 10, 20]).best_k == 15


@pytest.mark.filterwarnings("ignore:Number of distinct clusters")
def test_inertia_that_reaches_zero():
    choice = elbow(np.repeat(np.eye(4), 5, axis=0), range(2, 7))
    assert (choice.best_k, choice.has_clear_elbow) == (4, True)
    assert choice.smallest_cluster.tolist() == [5, 5, 5, 0, 0]
    with pytest.warns(NoElbowWarning):
        assert elbow(np.ones((5, 2)), range(1, 6)).best_k == 1
