"""Given the same neighbours, UMAP's graph is that of umap-learn, which is slow to import."""

from typing import Any

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import load_digits
from sklearn.neighbors import NearestNeighbors


@pytest.mark.parametrize("labelled", [False, True])
@pytest.mark.parametrize(
    "options", [{}, {"set_op_mix_ratio": 0.4, "local_connectivity": 2.5, "target_weight": 0.2}]
)
@pytest.mark.filterwarnings("ignore")
def test_the_graph_is_umap_learns(options: dict[str, Any], labelled: bool) -> None:
    peer = pytest.importorskip("umap")
    from gpu_unsup import UMAP

    X, y = load_digits(return_X_y=True)
    y[::3] = -1
    distances, indices = NearestNeighbors(n_neighbors=15).fit(X).kneighbors(X)
    ours, theirs = (
        estimator(
            precomputed_knn=(indices.copy(), distances.astype(np.float32)),
            n_epochs=0,
            init="random",
            **options,
        )
        .fit(X, y if labelled else None)
        .graph_.toarray()
        for estimator in (UMAP, peer.UMAP)
    )
    # It drops the edges that its 500 epochs would never draw.
    assert_allclose(ours[theirs > 0], theirs[theirs > 0], atol=1e-4)
    assert ours[theirs == 0].max() < 1 / 500 + 1e-6
