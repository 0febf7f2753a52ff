"""A loaded model is the saved one, bit for bit."""

import pickle
import subprocess
import sys
import zipfile

import numpy as np
import pytest
import scipy.sparse
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from sklearn import config_context
from sklearn.pipeline import make_pipeline

import gpu_unsup as gu
from gpu_unsup.persistence import read_metadata
from tests.persistence.cases import CASES, NEW, ROWS, answers, distances, estimators_in, frame
from tests.persistence.comparing import bits, structure

ON_DENSE_ARRAYS = [name for name, case in CASES.items() if type(case.form(ROWS)) is np.ndarray]


@pytest.mark.parametrize("name", CASES)
def test_state_and_answers_keep_their_bits(name, reloaded):
    case = CASES[name]
    model = case.fitted()
    before = bits(model)
    loaded = reloaded(model)
    assert bits(model) == before
    assert bits(loaded) == before
    assert bits(answers(loaded, case)) == bits(answers(model, case))
    # Asking builds indexes, finishes what was put off and continues streams.
    assert bits(reloaded(model)) == bits(loaded)


@pytest.mark.parametrize("name", ON_DENSE_ARRAYS)
def test_a_fit_on_device_arrays_runs_without_a_gpu(name, gpu_backend, path, monkeypatch):
    case = CASES[name]
    model = case.fitted("cuda", gpu_backend.device.put)
    gu.save(model, path)
    pickled = pickle.loads(pickle.dumps(model)).set_params(device=None)
    monkeypatch.undo()  # Takes the emulated GPU away.
    monkeypatch.setenv("GPU_UNSUP_DEVICE", "cpu")
    loaded = gu.load(path)
    assert loaded.device is None
    assert structure(loaded) == structure(case.fitted())
    assert bits(answers(loaded, case)) == bits(answers(pickled, case))


@pytest.mark.parametrize("name", ["hdbscan", "tsne", "umap"])
def test_a_loaded_model_runs_on_a_gpu_with_the_same_checks(name, gpu_backend, reloaded):
    model = CASES[name].fitted()
    loaded = reloaded(model)
    rows = "_kept" if name == "hdbscan" else "_fitted_rows"
    assert getattr(loaded, rows)._family == getattr(model, rows)._family
    found = [answers(x.set_params(device="cuda"), CASES[name]) for x in (loaded, model)]
    assert bits(found[0]) == bits(found[1])


def test_another_librarys_host_arrays_become_numpys(reloaded):
    xp = pytest.importorskip("array_api_strict")
    for name in ("agglomerative", "kernel_pca", "pca_streamed", "umap"):
        case = CASES[name]._replace(form=np.array)
        assert bits(reloaded(case.fitted(put=xp.asarray))) == bits(case.fitted())


def test_nothing_of_the_machine_or_the_code_is_stored(path, tmp_path):
    model = make_pipeline(gu.PCA(2, device="cpu"), gu.HDBSCAN(), memory=str(tmp_path / "cache"))
    gu.save(model.fit(ROWS), path)
    loaded = gu.load(path)
    assert loaded.memory is None
    assert [step.device for step in estimators_in(loaded)] == [None, None]
    with zipfile.ZipFile(path) as archive:
        text = archive.read("model.json").decode()
    assert [word for word in ("gpu_unsup", '"_', "cache") if word in text] == []


def test_a_shared_generator_stays_shared(reloaded):
    stream = np.random.RandomState(0)
    stream.normal()  # Leaves a spare value behind.
    steps = gu.KMeans(4, random_state=stream), gu.MiniBatchKMeans(2, random_state=stream)
    first, second = estimators_in(reloaded(make_pipeline(*steps).fit(ROWS)))
    assert first.random_state is second.random_state
    assert first.random_state.normal(size=3).tolist() == stream.normal(size=3).tolist()


def test_a_warm_start_continues_exactly(reloaded):
    model = CASES["mixture"].fitted()
    loaded = reloaded(model)
    assert bits(loaded.fit(ROWS[::2])) == bits(model.fit(ROWS[::2]))


def test_edited_and_deleted_attributes_stay_so(reloaded):
    model = CASES["kmeans"].fitted()
    model.cluster_centers_ = model.cluster_centers_[:0:-1].tolist()
    del model.labels_
    loaded = reloaded(model)
    assert bits(loaded) == bits(model)
    assert loaded.predict(NEW).tolist() == model.predict(NEW).tolist()


def test_a_sorted_graph_keeps_its_order(reloaded):
    graph = gu.KNeighborsTransformer(n_neighbors=8).fit_transform(ROWS.round())
    model = gu.NearestNeighbors(n_neighbors=4, metric="precomputed").fit(graph)
    loaded = reloaded(model)
    assert bits(loaded.kneighbors()) == bits(model.kneighbors())
    assert bits(loaded.kneighbors(distances(NEW))) == bits(model.kneighbors(distances(NEW)))


def test_a_frame_as_a_parameter_is_stored_as_its_values(reloaded):
    loaded = reloaded(gu.KMeans(3, init=frame(ROWS[:3])).fit(ROWS))
    assert loaded.init.tolist() == ROWS[:3].tolist()


def test_column_names_are_still_checked(reloaded):
    with pytest.raises(ValueError, match="feature names should match"):
        reloaded(CASES["pipeline"].fitted()).predict(frame(NEW).iloc[:, ::-1])


def test_routing_requests_are_kept(reloaded):
    with config_context(enable_metadata_routing=True):
        scaler = gu.StandardScaler().set_fit_request(sample_weight=False)
        last = gu.KMeans(3, random_state=0).set_fit_request(sample_weight="size")
        model = make_pipeline(scaler, last).fit(ROWS, size=np.arange(36.0))
    loaded = reloaded(model)
    with config_context(enable_metadata_routing=True):
        assert loaded.fit(ROWS, size=np.arange(36.0))[-1].inertia_ == last.inertia_


_NUMBERS = arrays.integer_dtypes(endianness="=") | arrays.floating_dtypes(endianness="=")
_ARRAYS = arrays.arrays(_NUMBERS, arrays.array_shapes(min_dims=0, min_side=0, max_side=3))
_VALUES = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | st.text(st.characters())
    | _NUMBERS.flatmap(arrays.from_dtype)
    | _ARRAYS
    | _ARRAYS.map(np.transpose)
    | st.sampled_from([scipy.sparse.csr_array(np.eye(2)), np.True_]),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.tuples(inner)
        | st.dictionaries(st.sampled_from(["array", "tuple", "rows", 1]), inner)
    ),
    max_leaves=5,
)


@settings(derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck))
@given(value=_VALUES)
def test_any_plain_value_comes_back_with_its_type(value, reloaded):
    model = gu.StandardScaler().fit(ROWS).set_params(copy=value)
    assert bits(reloaded(model).copy) == bits(value)


def test_metadata_comes_back(path):
    model, notes = CASES["kmeans"].fitted(), {"array": "0.npy", "größe": [1.5, None, {"a": True}]}
    gu.save(model, str(path), metadata=notes)
    assert read_metadata(path) == notes
    gu.save(model, path)
    assert read_metadata(path) == {}


def test_equal_models_give_equal_files_that_numpy_can_read(path):
    gu.save(CASES["kmeans"].fitted(), path)
    first = path.read_bytes()
    gu.save(loaded := gu.load(path), path)
    assert path.read_bytes() == first
    with np.load(path) as members:
        assert any(np.array_equal(members[name], loaded.cluster_centers_) for name in members)


def test_the_package_is_imported_without_numpy():
    code = "import sys, gpu_unsup.persistence; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
