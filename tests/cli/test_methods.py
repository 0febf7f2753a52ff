"""Each method and option reaches its estimator, or is refused."""

from inspect import signature
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from sklearn import cluster, decomposition, metrics, mixture
from sklearn.manifold import trustworthiness
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import gpu_unsup
from gpu_unsup.cli.methods import CLUSTERERS, OPTIONS, REDUCERS

FEATURES = ["a", "b", "c"]
CLUSTERINGS = {
    "--k 5 --seed 4 --n-init 2": cluster.KMeans(5, random_state=4, n_init=2),
    "--k 3 --batch-size 30": cluster.MiniBatchKMeans(3, batch_size=30, random_state=0),
    "--k 4 --covariance diag": mixture.GaussianMixture(4, covariance_type="diag", random_state=0),
    "--eps 1.2 --min-samples 4": cluster.DBSCAN(1.2, min_samples=4),
    "--eps 2 --metric manhattan": cluster.DBSCAN(2, metric="manhattan"),
    "--min-cluster-size 10": cluster.HDBSCAN(10, copy=True),
    "--k 5 --method agglomerative": cluster.AgglomerativeClustering(5),
    "--k 5 --linkage complete": cluster.AgglomerativeClustering(5, linkage="complete"),
    "--distance-threshold 3 --metric manhattan": cluster.AgglomerativeClustering(
        None, distance_threshold=3, metric="manhattan", linkage="average"
    ),
    "--k 6 --scale --pca 2": make_pipeline(
        StandardScaler(), decomposition.PCA(2), cluster.KMeans(6, random_state=0)
    ),
}


@pytest.mark.parametrize("options", CLUSTERINGS)
def test_clusters_are_scikit_learns(run, shops, options):
    facts = run(f"cluster shops.csv {options} -o out.csv --json").facts
    expected = CLUSTERINGS[options].fit_predict(shops[FEATURES])
    labels = pd.read_csv("out.csv")["cluster"]
    assert metrics.adjusted_rand_score(labels, expected) == 1
    assert facts["noise_rows"] == (expected < 0).sum()
    assert [each["size"] for each in facts["clusters"]] == list(np.bincount(labels[labels >= 0]))


def test_kmedoids(run, shops):
    facts = run("cluster shops.csv --k 3 --metric manhattan --json").facts
    groups = (group[FEATURES] for _, group in shops.groupby("kind"))
    costs = [metrics.pairwise_distances(rows, metric="l1").sum(axis=0).min() for rows in groups]
    assert (facts["method"], facts["inertia"]) == ("kmedoids", pytest.approx(sum(costs)))


def test_k_between_places_means_kmedoids(run, shops):
    assert run("cluster shops.csv --k 3 --lat a --lon b --json").facts["method"] == "kmedoids"


@pytest.mark.parametrize("method", ["kmeans", "gmm", "agglomerative"])
def test_k_auto(run, shops, method):
    facts = run(f"cluster shops.csv --k auto --max-k 5 --method {method} --json").facts
    assert (facts["choice"]["k"], facts["choice"]["ks"]) == (3, [2, 3, 4, 5])
    assert sorted(each["top_categories"]["kind"] for each in facts["clusters"]) == sorted(
        set(shops["kind"])
    )


def test_eps_auto_prints_the_eps_that_it_used(run, shops):
    eps = run("cluster shops.csv --eps auto -o auto.npy --json").facts["choice"]["eps"]
    model = cluster.DBSCAN(eps).fit(shops[FEATURES])
    assert np.load("auto.npy").tolist() == model.labels_.tolist()
    assert len(model.core_sample_indices_) == pytest.approx(81, abs=2)


def test_the_summary_is_in_the_files_units(run, shops):
    facts = run("cluster shops.csv --k 3 --scale -o out.csv --json").facts
    table = pd.read_csv("out.csv")
    medians = pd.DataFrame([each["medians"] for each in facts["clusters"]])
    assert_allclose(medians, table.groupby("cluster")[FEATURES].median())
    scaled = StandardScaler().fit_transform(table[FEATURES])
    assert facts["silhouette"] == pytest.approx(metrics.silhouette_score(scaled, table["cluster"]))
    [inn] = (line for line in run("cluster shops.csv --k 3").out.splitlines() if "'inn'" in line)
    assert "high c (" in inn


@pytest.mark.parametrize(
    ("options", "reference"),
    [
        ("", decomposition.PCA(2)),
        ("--components 0.99", decomposition.PCA(0.99)),
        ("--gamma 0.01 --components 3", decomposition.KernelPCA(3, kernel="rbf", gamma=0.01)),
    ],
    ids=["pca", "share", "kernel"],
)
def test_coordinates_are_scikit_learns(run, shops, options, reference):
    facts = run(f"reduce shops.csv {options} --prefix z -o out.csv --json").facts
    table, expected = pd.read_csv("out.csv"), reference.fit_transform(shops[FEATURES])
    assert list(table)[4:] == [f"z{i + 1}" for i in range(expected.shape[1])]
    assert_allclose(table.iloc[:, 4:].abs(), abs(expected), atol=1e-6)
    trust = trustworthiness(shops[FEATURES], expected, n_neighbors=10)
    assert facts["trustworthiness"] == pytest.approx(trust)


@pytest.mark.parametrize(
    ("options", "name"), [("--perplexity 9", "tsne"), ("--neighbors 9", "umap")]
)
def test_maps_keep_the_clumps_apart(run, shops, options, name):
    assert run(f"reduce shops.csv {options} -o out.parquet").status == 0
    table = pd.read_parquet("out.parquet")
    assert metrics.silhouette_score(table[[f"{name}1", f"{name}2"]], table["kind"]) > 0.6


def test_coordinates_follow_the_files_decimal_commas(run):
    Path("in.csv").write_text("x;y\n1,5;0\n2;0\n4;0\n0,5;0\n")
    run("reduce in.csv --decimal-comma --components 1 -o out.csv")
    assert Path("out.csv").read_text().split()[:2] == ["x;y;pca1", "1,5;0;-0,5"]


def test_the_table_names_real_parameters_and_options():
    methods = (CLUSTERERS | REDUCERS).values()
    assert {option for method in methods for option in method.parameters} == set(OPTIONS)
    for method in methods:
        taken = signature(getattr(gpu_unsup, method.estimator)).parameters
        assert set(method.parameters.values()) - {None} <= set(taken)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("cluster --k 3 --eps 1", "--eps does not apply to kmeans, only to --method dbscan."),
        ("cluster --method dbscan --eps 1 --seed 0", "--seed does not apply to dbscan"),
        ("cluster --method dbscan", "needs --eps"),
        ("cluster --k 3 --distance-threshold 1", "but not both"),
        ("cluster --k 3 --max-k 9", "only with --k auto"),
        ("cluster --k auto --criterion bic --method kmeans", "only to --method gmm"),
        ("cluster --k 3 --linkage ward --metric cosine", "needs Euclidean"),
        ("cluster --k 3 --linkage ward --save m", "cannot label new rows"),
        ("cluster --eps 5km", "needs --lat and --lon"),
        ("cluster --eps 5 --lat a --lon b", "needs a unit"),
        ("cluster --eps 5ft --lat a --lon b", "not a distance"),
        ("cluster --eps 5km --lat a", "go together"),
        ("cluster --eps 5km --lat a --lon b --scale", "--scale does not apply"),
        ("cluster --eps 5km --lat a --lon b --missing median", "--missing skip"),
        ("cluster --k 3 --method gmm --lat a --lon b", "--lat does not apply to gmm"),
        (
            "cluster --k 3 --method kmeans --metric manhattan",
            "--metric manhattan does not apply to kmeans, only to --method kmedoids, hdbscan,",
        ),
        ("cluster --k 3 --method minibatch --lat a --lon b", "--lat does not apply to minibatch"),
        ("cluster --k 3 --method gmm --metric cosine", "only to --method kmeans, minibatch, kmed"),
        ("cluster --k 3 --pca 1.5", "neither"),
        ("cluster --k 3 -o same.csv --save same.csv", "both name"),
        ("reduce --method pca --perplexity 5", "only to --method tsne"),
        ("reduce --method umap --components 0.5", "whole number"),
        ("reduce --kernel cosine --gamma 1", "--gamma does not apply"),
        ("reduce --color-by kind", "only with --plot"),
        ("bench --k auto", "needs a number"),
        ("bench --k 3 --peers umap", "those of kmeans are sklearn"),
    ],
)
def test_options_that_would_do_nothing_are_refused_before_the_file_is_read(run, line, message):
    result = run(line.replace(" ", " absent.csv ", 1))
    assert message in result.refusal
    assert result.status == 2


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("cluster shops.csv --k 3 --pca 4", "--pca is 4, but the file has only 3 columns"),
        ("reduce shops.csv --components 4", "--components is 4"),
        ("reduce shops.csv --plot p.png --color-by type", "no column 'type'"),
        ("cluster shops.csv --k 3 --plot p.doc", "must end in .png"),
        ("cluster shops.csv --k 3 --save shops.csv", "never overwritten"),
        ("cluster shops.csv --k 3 -o out.csv --plot absent/p.png", "no folder"),
    ],
)
def test_mistakes_stop_before_the_fit(run, shops, line, message):
    result = run(line)
    assert message in result.refusal
    assert (result.out, [path.name for path in Path().iterdir()]) == ("", ["shops.csv"])


@pytest.fixture
def figures(monkeypatch):
    saved, savefig = [], Figure.savefig
    monkeypatch.setattr(Figure, "savefig", lambda f, path: saved.append(f) or savefig(f, path))
    return saved


@pytest.mark.parametrize(
    ("line", "x_labels", "legend"),
    [
        ("cluster shops.csv --k auto --max-k 4", ["principal component 1", ""], "0"),
        ("cluster shops.csv --k 2 --columns b", ["b"], "0"),
        ("cluster shops.csv --eps 200km --lat a --lon b", ["b"], "0"),
        ("reduce shops.csv --color-by kind", ["pca1"], "inn"),
    ],
)
def test_pictures(run, shops, figures, line, x_labels, legend):
    assert run(f"{line} --plot out.png").status == 0
    assert Path("out.png").read_bytes().startswith(b"\x89PNG")
    [figure] = figures
    for ax, start in zip(figure.axes, x_labels, strict=True):
        assert ax.get_xlabel().startswith(start)
    assert len(figure.axes[0].collections[0].get_offsets()) == 90
    assert any(text.get_text().startswith(legend) for text in figure.axes[0].get_legend().texts)


def test_a_failed_picture_does_not_lose_the_rows(run, shops, monkeypatch):
    def savefig(*_):
        raise OSError("disk full")

    monkeypatch.setattr(Figure, "savefig", savefig)
    assert "disk full" in run("cluster shops.csv --k 3 -o out.csv --plot out.png").refusal
    assert sorted(path.name for path in Path().iterdir()) == ["out.csv", "shops.csv"]
