"""BERTopic's usual recipes, with this library's models swapped in."""

from functools import partial

import hdbscan
import numpy as np
import pytest
from bertopic import BERTopic
from numpy.testing import assert_array_equal
from sklearn.metrics import adjusted_rand_score

from gpu_unsup import HDBSCAN, PCA, UMAP, KMeans
from tests.integration.recipes import run_recipe
from tests.samples import blobs

VOCABULARIES = [
    ["goal", "match", "striker", "league", "referee"],
    ["orbit", "rocket", "comet", "planet", "telescope"],
    ["flour", "oven", "butter", "dough", "yeast"],
    ["bond", "market", "shares", "dividend", "bank"],
]
_rng = np.random.default_rng(0)
_SUBJECTS = _rng.choice(4, 700, p=[0.1, 0.4, 0.2, 0.3])
_DOCS = [" ".join(_rng.choice(VOCABULARIES[subject], 6)) for subject in _SUBJECTS]
_VECTORS = (_rng.normal(size=(4, 64))[_SUBJECTS] + _rng.normal(size=(700, 64))).astype(np.float32)
GIVEN = {
    "docs": _DOCS[:600],
    "embeddings": _VECTORS[:600],
    "new_docs": _DOCS[600:],
    "new_embeddings": _VECTORS[600:],
}


def umap():
    return UMAP(15, 5, min_dist=0.0, metric="cosine", low_memory=False, random_state=42)


def assert_finds_the_subjects(model, new_topics):
    assert adjusted_rand_score(_SUBJECTS, [*model.topics_, *new_topics]) > 0.99
    found = [sorted(word for word, _ in model.get_topic(topic)[:5]) for topic in range(4)]
    assert sorted(found) == sorted(map(sorted, VOCABULARIES))


def test_the_manuals_recipe():
    variables = run_recipe("BERTopic", **GIVEN)
    assert_finds_the_subjects(variables["topic_model"], variables["new_topics"])
    assert_array_equal(variables["shares"].argmax(axis=1), variables["topics"])


def test_the_manuals_shares_place_outliers():
    blurred = GIVEN["embeddings"] + 3 * np.random.default_rng(1).normal(size=(600, 64))
    variables = run_recipe("BERTopic", **GIVEN | {"embeddings": blurred})
    topics, shares = variables["topics"], variables["shares"]
    reduce = partial(variables["topic_model"].reduce_outliers, GIVEN["docs"], topics)
    placed = reduce(probabilities=shares, strategy="probabilities")
    assert min(topics) < 0 <= min(placed)
    misplaced = reduce(probabilities=variables["probabilities"], strategy="probabilities")
    assert_array_equal(misplaced, np.maximum(topics, 0))  # The manual warns of this.
    assert adjusted_rand_score(_SUBJECTS[:600], placed) > adjusted_rand_score(
        _SUBJECTS[:600], topics
    )


@pytest.mark.parametrize("y", [None, np.where(np.arange(600) % 2, _SUBJECTS[:600], -1)])
@pytest.mark.parametrize(
    "models",
    [
        lambda: (umap(), HDBSCAN(15, gen_min_span_tree=True, core_dist_n_jobs=-1)),
        lambda: (umap(), KMeans(4, random_state=0)),
        lambda: (PCA(5), KMeans(4, random_state=0)),
    ],
)
def test_fit_transform_save_and_load(models, y, tmp_path):
    reducer, clusterer = models()
    model = BERTopic(umap_model=reducer, hdbscan_model=clusterer)
    model.fit(GIVEN["docs"], GIVEN["embeddings"], y=y).save(str(tmp_path / "model"))
    loaded = BERTopic.load(str(tmp_path / "model"))
    assert_finds_the_subjects(loaded, loaded.transform(_DOCS[600:], _VECTORS[600:])[0])


def test_what_bertopic_keeps_for_classes_that_it_recognises():
    model = BERTopic(umap_model=umap(), hdbscan_model=HDBSCAN(15), calculate_probabilities=True)
    assert model.fit_transform(GIVEN["docs"], GIVEN["embeddings"])[1].shape == (600,)
    assert model.transform(_DOCS[600:601], _VECTORS[600:601])[1] is None


def test_the_hdbscan_package_counts_one_lower_and_leans_the_same_way():
    X = blobs(1500, 2, k=6, spread=0.9)[0]
    theirs = hdbscan.HDBSCAN(40, 9, approx_min_span_tree=False, prediction_data=True).fit(X)
    ours = HDBSCAN(40, 10).fit(X)
    heights = theirs.single_linkage_tree_.to_numpy()[:, 2]
    np.testing.assert_allclose(ours.single_linkage_tree_[:, 2], heights)
    leanings = ours.membership_vectors(), hdbscan.all_points_membership_vectors(theirs)
    assert adjusted_rand_score(*(vectors.argmax(axis=1) for vectors in leanings)) > 0.9
