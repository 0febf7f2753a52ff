"""Memory maps, and Zarr and HDF5 arrays."""

import tracemalloc
from types import SimpleNamespace

import pytest
from numpy.testing import assert_array_equal

from gpu_unsup import DBSCAN, PCA, GaussianMixture, KMeans, StandardScaler, config_context
from gpu_unsup._core import pool, sources
from gpu_unsup._core.intake import take_in
from gpu_unsup.kernels.cpu import nearest
from tests.samples import blobs

X = blobs(1000, 6)[0]


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("name", ["map", "swapped map"])
@pytest.mark.parametrize(
    "model",
    [KMeans(8, max_iter=3), GaussianMixture(2, max_iter=1), PCA(2), StandardScaler()],
    ids=lambda model: type(model).__name__,
)
def test_memory_is_the_budget_and_a_few_bytes_a_row(stored, name, model):
    rows, budget = blobs(60_000, 32, 2)[0], 2
    source = stored(name, rows)
    with config_context(working_memory=budget):
        model.fit(source[:10_000])  # Compiling takes memory too.
        tracemalloc.start()
        model.fit(source)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak < budget * 2**20 + 32 * len(rows) < rows.nbytes / 3


@pytest.mark.parametrize("name", ["map", "swapped map"])
def test_bounds_last_from_pass_to_pass(stored, name, monkeypatch):
    rows, screened, honest = blobs(80_000, 16, 16, spread=4.0)[0], [], nearest.label_rows

    def counting(*arguments):
        result = honest(*arguments)
        screened.append(result[0])
        return result

    model = KMeans(16, init=rows[:16], max_iter=12, tol=0)
    with config_context(working_memory=1024):
        expected = model.fit(rows).labels_
    monkeypatch.setattr(nearest, "label_rows", counting)
    with config_context(working_memory=8):
        monkeypatch.setattr(nearest, "_LEAST_CYCLES_FOR_BOUNDS", 0)
        assert_array_equal(model.fit(stored(name, rows)).labels_, expected)
    assert sum(screened) < 0.6 * (model.n_iter_ + 2) * len(rows)


def test_rows_past_the_kernels_limit_stay_in_parts(stored, monkeypatch):
    monkeypatch.setattr(sources, "MOST_ROWS_OR_COLUMNS", len(X) - 1)
    found, expected = (
        KMeans(9, init=init, max_iter=1, random_state=0).fit(stored("map", X))
        for init in ("k-means++", "k-means||")
    )
    assert_array_equal(found.cluster_centers_, expected.cluster_centers_)


def test_the_thread_count_changes_no_bit(stored, monkeypatch):
    source, fits = stored("swapped map", blobs(30_000, 8, 6, spread=5.0)[0]), []
    for n_threads in 1, 5:
        monkeypatch.setattr(pool, "thread_count", lambda n=n_threads: n)
        with config_context(working_memory=1.5):
            fits.append(KMeans(6, max_iter=4, random_state=0).fit(source).cluster_centers_)
    assert_array_equal(*fits)


def test_parts_hold_whole_chunks(stored):
    spans = take_in(stored("zarr", X), in_parts=True).values.spans()
    assert spans == [(start, min(start + 90, len(X))) for start in range(0, len(X), 90)]


@pytest.mark.parametrize("name", ["map", "hdf5"])
def test_within_the_budget_the_seeds_are_those_in_memory(stored, name):
    with config_context(working_memory=1):
        fits = [KMeans(9, random_state=0).fit(rows) for rows in (stored(name, X), X)]
    assert_array_equal(fits[0].cluster_centers_, fits[1].cluster_centers_)


@pytest.mark.parametrize("name", ["swapped map", "zarr", "dask", "frame"])
def test_other_estimators_load_a_source_if_it_fits(stored, name, monkeypatch):
    source = stored(name, X)
    assert_array_equal(DBSCAN(2.0).fit_predict(source), DBSCAN(2.0).fit_predict(X))
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(available=X.nbytes))
    with pytest.raises(MemoryError, match=r"needs all of X in memory.*Take a sample"):
        DBSCAN(2.0).fit(source)


@pytest.mark.parametrize("name", ["zarr", "hdf5"])
def test_bad_arrays_are_refused(tmp_path, name):
    library = pytest.importorskip({"hdf5": "h5py"}.get(name, name))
    group = library.group() if name == "zarr" else library.File(tmp_path / "rows.h5", "w")
    create = group.create_array if name == "zarr" else group.create_dataset
    cases = {"complex": X * 1j, "Expected a 2D": X[0], "is empty": X[:0]}
    for message, rows in cases.items():
        with pytest.raises(ValueError, match=message):
            PCA().fit(create(message, shape=rows.shape, dtype=rows.dtype))
