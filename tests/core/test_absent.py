"""Asking for a name that the library lacks."""

import pytest

import gpu_unsup


@pytest.mark.parametrize(
    ("package", "name", "home"),
    [
        ("gpu_unsup", "SpectralClustering", "sklearn.cluster"),
        ("gpu_unsup", "make_pipeline", "sklearn.pipeline"),
        ("gpu_unsup", "datasets", "sklearn"),
        ("gpu_unsup.cluster", "Birch", "sklearn.cluster"),
        ("gpu_unsup.decomposition", "NMF", "sklearn.decomposition"),
        ("gpu_unsup.manifold", "Isomap", "sklearn.manifold"),
        ("gpu_unsup.metrics", "cosine_similarity", "sklearn.metrics.pairwise"),
        ("gpu_unsup.mixture", "KMeans", "gpu_unsup"),
        ("gpu_unsup.model_selection", "GridSearchCV", "sklearn.model_selection"),
        ("gpu_unsup.neighbors", "KDTree", "sklearn.neighbors"),
        ("gpu_unsup.preprocessing", "normalize", "sklearn.preprocessing"),
    ],
)
def test_the_error_gives_an_import_that_works(package, name, home):
    advice = f"from {home} import {name}"
    with pytest.raises(ImportError, match=f"{advice}$"):
        exec(f"from {package} import {name}", {})
    with pytest.raises(AttributeError, match=f"{advice}$"):
        exec(f"import {package}; {package}.{name}", {})
    exec(advice, {})


def test_probes_and_typos_get_the_usual_answers():
    assert not hasattr(gpu_unsup, "Birch")
    assert not hasattr(gpu_unsup.cluster, "Birch")
    with pytest.raises(ImportError, match="cannot import name 'Brich'"):
        from gpu_unsup.cluster import Brich  # noqa: F401
