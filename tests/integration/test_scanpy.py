"""scanpy's neighbour graph, searched by this library."""

import numpy as np
import pytest
import scanpy
from numpy.testing import assert_allclose
from sklearn import neighbors
from sklearn.manifold import trustworthiness

from gpu_unsup import KNeighborsTransformer
from tests.integration.recipes import run_recipe
from tests.samples import blobs


@pytest.fixture
def adata():
    cells = scanpy.AnnData(blobs(600, 80, spread=4, dtype=np.float32)[0])
    scanpy.pp.pca(cells, 20)
    return cells


def graphs(adata, transformer):
    found = scanpy.pp.neighbors(adata, transformer=transformer, copy=True).obsp
    return [found[name].toarray() for name in ("distances", "connectivities")]


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "correlation"])
def test_the_graphs_are_scikit_learns(adata, metric):
    ours = KNeighborsTransformer(n_neighbors=15, metric=metric, low_memory=True)
    # Its Euclidean brute force puts a row a little away from itself, which upsets the weights.
    algorithm = "kd_tree" if metric == "euclidean" else "brute"
    theirs = neighbors.KNeighborsTransformer(n_neighbors=15, metric=metric, algorithm=algorithm)
    assert_allclose(graphs(adata, ours), graphs(adata, theirs), atol=1e-3)


def test_the_manuals_recipe(adata):
    default = scanpy.pp.neighbors(adata, copy=True).obsp["connectivities"].toarray()
    run_recipe("scanpy", adata=adata)
    # `tl.umap` drops the edges that are lighter than 1 / 500.
    assert_allclose(adata.obsp["connectivities"].toarray(), default, atol=2e-3)
    assert trustworthiness(adata.obsm["X_pca"], adata.obsm["X_umap"]) > 0.9
