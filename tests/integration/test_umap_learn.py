"""A script that was written for umap-learn, under the patch."""

import pickle

import numpy as np
import umap
from numpy.testing import assert_array_equal
from sklearn.metrics import pairwise_distances_argmin

import gpu_unsup
from tests.samples import blobs


def test_fits_run_here_and_what_is_lacking_runs_in_umap_learn():
    X, groups = blobs(240, 4, dtype=np.float32)
    rows, new, original = X[:200], X[200:], umap.UMAP
    with gpu_unsup.patch_sklearn():
        model = umap.UMAP(n_neighbors=10, random_state=0, n_jobs=1).fit(rows)
        placed = pickle.loads(pickle.dumps(model)).transform(new)
        restored = model.inverse_transform(model.embedding_[:20])
        places = {(calls.name, calls.ran_on.split()[0]) for calls in gpu_unsup.patch_report()}

    assert umap.UMAP is original
    assert isinstance(model, original)
    assert places == {
        ("UMAP.fit", "gpu_unsup"),
        ("UMAP.transform", "gpu_unsup"),
        ("UMAP.fit", "umap-learn"),  # The original needs a fit of its own to go back from the map.
        ("UMAP.inverse_transform", "umap-learn"),
    }
    ours = gpu_unsup.UMAP(n_neighbors=10, random_state=0).fit(rows)
    assert_array_equal(model.embedding_, ours.embedding_)
    assert_array_equal(groups[pairwise_distances_argmin(placed, model.embedding_)], groups[200:])
    assert_array_equal(groups[pairwise_distances_argmin(restored, rows)], groups[:20])
