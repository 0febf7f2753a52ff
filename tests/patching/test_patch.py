"""Who gets stand-ins, and for how long."""

import os
import pickle
import sys
from importlib import import_module

import numpy as np
import pytest
import sklearn.cluster
import sklearn.manifold
import sklearn.metrics.pairwise
import sklearn.neighbors
import sklearn.preprocessing
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.cluster import KMeans as Original

import gpu_unsup
from gpu_unsup.patching._modules import HOMES
from tests.patching.reading import places, reasons

X = np.random.default_rng(0).normal(size=(60, 3))
NAMES = [n for n, home in HOMES.items() if home != "umap" and hasattr(import_module(home), n)]


def traces():
    return list(sys.meta_path), dict(os.environ), type(sklearn.cluster), sklearn.cluster.KMeans


def test_patching_twice_is_undone_at_once_and_leaves_no_trace():
    before = traces()
    try:
        gpu_unsup.patch_sklearn()
        once = traces()
        sklearn.metrics.adjusted_rand_score([0, 1], [0, 1])
        gpu_unsup.patch_sklearn()
        assert traces() == once != before
    finally:
        gpu_unsup.unpatch_sklearn()
    gpu_unsup.unpatch_sklearn()
    assert traces() == before
    assert gpu_unsup.patch_report() == (("adjusted_rand_score", "gpu_unsup", "", 1),)


def test_a_block_restores_what_it_found_even_after_an_error():
    with gpu_unsup.patch_sklearn():
        outer = traces()
        with pytest.raises(ValueError, match="NaN"), gpu_unsup.patch_sklearn(fallback=False):
            sklearn.metrics.pairwise_distances([[np.nan]], metric="nan_euclidean")
        assert traces() == outer
    assert sklearn.cluster.KMeans is Original


@pytest.mark.parametrize("name", NAMES)
def test_every_shared_name_is_swapped_and_both_pickle(name):
    module = import_module(HOMES[name])
    original = getattr(module, name)
    with gpu_unsup.patch_sklearn():
        stand_in = getattr(module, name)
        assert pickle.loads(pickle.dumps(original)) is original
        pickled = pickle.dumps(stand_in)
    assert pickle.loads(pickled) is stand_in is not original
    assert (stand_in.__name__, stand_in.__doc__) == (name, original.__doc__)


def test_each_public_path_gives_the_same_stand_in(patched):
    from sklearn.metrics.cluster import silhouette_score
    from sklearn.metrics.pairwise import pairwise_distances

    assert pairwise_distances is sklearn.metrics.pairwise_distances
    assert silhouette_score is sklearn.metrics.silhouette_score
    # Python rewrites the instructions that it has run often.
    assert all(sklearn.metrics.pairwise.pairwise_distances is pairwise_distances for _ in range(99))


def test_a_replacement_by_someone_else_is_respected(patched, monkeypatch):
    monkeypatch.setitem(vars(sklearn.cluster), "KMeans", dict)
    assert sklearn.cluster.KMeans is dict


@pytest.mark.parametrize(
    "model",
    [
        sklearn.cluster.SpectralClustering(3, affinity="nearest_neighbors", random_state=0),
        sklearn.cluster.BisectingKMeans(3, random_state=0),
        sklearn.cluster.Birch(),
        sklearn.cluster.MeanShift(bandwidth=2),
        sklearn.preprocessing.KBinsDiscretizer(3, encode="ordinal", strategy="kmeans"),
        sklearn.manifold.Isomap(n_neighbors=10, eigen_solver="dense"),
        sklearn.neighbors.LocalOutlierFactor(),
    ],
    ids=lambda model: type(model).__name__,
)
def test_scikit_learns_other_estimators_are_untouched(model):
    method = "fit_predict" if hasattr(model, "fit_predict") else "fit_transform"
    expected = getattr(clone(model), method)(X)
    with gpu_unsup.patch_sklearn():
        assert_allclose(getattr(clone(model), method)(X), expected)
    assert not gpu_unsup.patch_report()


def test_a_function_falls_back_on_input_that_only_the_original_takes(patched):
    def same_start(a, b):
        return float(a[0] != b[0])

    distances = sklearn.metrics.pairwise_distances(["ab", "ac", "b"], metric=same_start)
    assert distances.tolist() == [[0, 0, 1], [0, 0, 1], [1, 1, 0]]
    assert places() == {"pairwise_distances": {"scikit-learn"}}
    assert reasons() in str(gpu_unsup.patch_report())


def test_a_mistake_in_a_call_raises_the_usual_error(patched):
    with pytest.raises(ValueError, match="inconsistent numbers of samples") as caught:
        sklearn.metrics.adjusted_rand_score([0, 1], [0, 1, 1])
    assert caught.value.__context__ is None
    assert not gpu_unsup.patch_report()
