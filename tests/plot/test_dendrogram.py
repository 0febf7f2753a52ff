import numpy as np
import pytest
from matplotlib.colors import to_hex
from scipy.cluster import hierarchy
from sklearn import cluster
from sklearn.datasets import make_blobs

from gpu_unsup import AgglomerativeClustering, plot
from tests.plot.seeing import legend_of, texts

X, _ = make_blobs([50, 80, 110], centers=[[0, 0], [20, 0], [0, 30]], random_state=0)
TREE = hierarchy.linkage(X, "ward")


def leaf_sizes(ax):
    names = texts(ax.get_xticklabels())
    return [int(name.strip("()").replace(",", "")) if "(" in name else 1 for name in names]


def test_a_small_tree_in_full(ax):
    tree = hierarchy.linkage([[0], [10], [1]], "single")
    assert plot.dendrogram(tree, ["zero", "$t^^n$", "one"], ax=ax) is ax
    ax.figure.draw_without_rendering()
    place = dict(zip(texts(ax.get_xticklabels()), ax.get_xticks(), strict=True))
    low, high = (link.tolist() for link in ax.collections[0].get_segments())
    zero, one, ten = place["zero"], place["one"], place["$t^^n$"]
    assert sorted(low) == sorted([[zero, 0], [zero, 1], [one, 1], [one, 0]])
    assert sorted(high) == sorted(
        [[ten, 0], [ten, 9], [(zero + one) / 2, 9], [(zero + one) / 2, 1]]
    )


def test_a_model_shows_its_top_its_cut_and_its_clusters(backend, ax):
    model = AgglomerativeClustering(3, device="cpu").fit(backend.device.put(X))
    plot.dendrogram(model, max_leaves=12, ax=ax)
    links, sizes = np.array(ax.collections[0].get_segments()), np.array(leaf_sizes(ax))
    np.testing.assert_allclose(np.sort(links[:, 1, 1]), TREE[-11:, 2])
    assert sorted(sizes) == sorted(np.bincount(hierarchy.fcluster(TREE, 12, "maxclust"))[1:])
    assert hierarchy.fcluster(TREE, ax.lines[0].get_ydata()[0], "distance").max() == 3

    rows_by_colour = {}
    for link, colour in zip(links, map(to_hex, ax.collections[0].get_colors()), strict=True):
        is_own = np.isin(ax.get_xticks(), link[link[:, 1] == 0, 0])
        rows_by_colour[colour] = rows_by_colour.get(colour, 0) + sizes[is_own].sum()
    key = legend_of(plot.clusters(X, model.labels_, ax=ax.figure.add_subplot()))
    for label, size in enumerate(np.bincount(backend.device.read(model.labels_))):
        assert rows_by_colour[to_hex(key[str(label)])] == size


def test_one_chain_of_100_000_rows(ax):
    n = 100_000
    steps = np.arange(1, n)
    chain = np.c_[steps, np.r_[0, n + steps[:-1] - 1], steps, steps + 1]
    plot.dendrogram(chain, ax=ax)
    assert sorted(leaf_sizes(ax)) == [1] * 29 + [n - 29]
    assert len(plot.dendrogram(chain, max_leaves=500, ax=ax).collections[1].get_segments()) == 499


@pytest.mark.parametrize("n_clusters", [1, 2])
def test_two_equal_rows(ax, n_clusters):
    plot.dendrogram(AgglomerativeClustering(n_clusters).fit([[1], [1]]), ax=ax)
    assert texts(ax.get_xticklabels()) == ["0", "1"]


@pytest.mark.parametrize(
    ("tree", "options", "message"),
    [
        (X, {}, "not a linkage matrix"),
        (np.ones((5, 4)), {}, "not a linkage matrix"),
        ([[0, 1, 1, 2], [2, 3, np.inf, 3]], {}, "not finite in row 1"),
        (AgglomerativeClustering(), {}, "not fitted"),
        (cluster.AgglomerativeClustering().fit(X), {}, "gpu_unsup.AgglomerativeClustering"),
        (TREE, {"row_names": ["a"]}, "1 names for 240 rows"),
        (TREE, {"max_leaves": 1}, "from 2 to 500"),
        (TREE, {"max_leaves": 501}, "from 2 to 500"),
    ],
)
def test_bad_input_is_refused(ax, tree, options, message):
    with pytest.raises(ValueError, match=message):
        plot.dendrogram(tree, **options, ax=ax)
