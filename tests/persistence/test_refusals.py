"""What cannot be saved or opened is named in one line, and nothing is lost."""

import io
import json
import pickle
import struct
import tracemalloc
import zipfile

import numpy as np
import pytest
import sklearn.preprocessing
from sklearn.pipeline import make_pipeline

import gpu_unsup as gu
from gpu_unsup.persistence import ModelFileError, _versions, read_metadata
from tests.persistence.cases import CASES, NEW, ROWS
from tests.persistence.comparing import bits
from tests.persistence.record import fixture_for


class KMeans(gu.KMeans):
    """A user's subclass, with the name of ours."""


def altered(model, **attributes):
    vars(model).update(attributes)
    return model


UNSAVEABLE = {
    "parameter 'metric' of DBSCAN: it holds a function": lambda: gu.DBSCAN(
        metric=lambda a, b: abs(a - b).sum()
    ).fit(ROWS),
    "parameter 'init' of step 'kmeans' of Pipeline": lambda: make_pipeline(
        gu.KMeans(2, init=lambda X, k, random_state: X[:k], n_init=1)
    ).fit(ROWS),
    "step 'minmaxscaler' of Pipeline: sklearn": lambda: make_pipeline(
        sklearn.preprocessing.MinMaxScaler(), gu.KMeans(2)
    ).fit(ROWS),
    "test_refusals.KMeans is not one of": lambda: KMeans(2).fit(ROWS),
    "builtins.str is not one of": lambda: "the path, given first",
    "KMeans: it is not fitted": gu.KMeans,
    "step 'pca' of Pipeline: it is not fitted": lambda: make_pipeline(gu.PCA()),
    "attribute 'note' of PCA": lambda: altered(gu.PCA().fit(ROWS), note="mine"),
    "attribute 'note' of Pipeline": lambda: altered(make_pipeline(gu.PCA()).fit(ROWS), note=1),
    "draws from PCG64": lambda: gu.KMeans(
        2, random_state=np.random.RandomState(np.random.PCG64(0))
    ).fit(ROWS),
    "mean_ has the shape": lambda: altered(gu.PCA().fit(ROWS), mean_=np.zeros(2)),
}


@pytest.mark.parametrize("message", UNSAVEABLE)
def test_what_cannot_be_stored_is_named_and_the_old_file_stays(message, path):
    path.write_bytes(b"old")
    model = UNSAVEABLE[message]()
    with pytest.raises(ValueError, match=message):
        gu.save(model, path)
    assert [file.read_bytes() for file in path.parent.iterdir()] == [b"old"]


@pytest.mark.parametrize("metadata", [[1], {"a": np.arange(2)}, {"a": np.nan}, {(1, 2): 3}])
def test_metadata_must_be_json(metadata, path):
    with pytest.raises(ValueError, match="metadata must be"):
        gu.save(CASES["kmeans"].fitted(), path, metadata=metadata)
    assert not path.exists()


def refusal(path, opener=gu.load):
    with pytest.raises(ModelFileError) as caught:
        opener(path)
    assert str(caught.value).isprintable()
    assert str(caught.value).startswith(str(path))
    return str(caught.value)


def written(write, *arguments):
    buffer = io.BytesIO()
    write(buffer, *arguments)
    return buffer.getvalue()


def rewrite(path, case, edit, compression=zipfile.ZIP_STORED):
    """A fixture with its members edited, and with checksums that are right."""
    with zipfile.ZipFile(fixture_for(case)) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    members |= {name: json.loads(members[name]) for name in ("gpu_unsup.json", "model.json")}
    edit(members)
    with zipfile.ZipFile(path, "w", compression) as archive:
        for name, content in members.items():
            if isinstance(content, np.ndarray):
                content = written(np.save, content)
            archive.writestr(name, content if isinstance(content, bytes) else json.dumps(content))
    return path


def setting(*keys, to):
    """An edit of the entry under `keys`. An array takes the place of the member named there."""

    def edit(members):
        node = members
        for key in keys[:-1]:
            node = node[key]
        if isinstance(to, np.ndarray | bytes) and len(keys) > 1:
            members[node[keys[-1]]["array"]] = to
        else:
            node[keys[-1]] = to

    return edit


@pytest.mark.parametrize("opener", [gu.load, read_metadata])
@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "it is empty"),
        (b"a,b\r\n1,2\r\n", "it begins with b'a,b"),
        (pickle.dumps({}), "looks like a pickle"),
        (written(np.savez, ROWS), "does not begin with gpu_unsup.json"),
    ],
    ids=["empty", "csv", "pickle", "npz"],
)
def test_foreign_files(content, cause, opener, path):
    path.write_bytes(content)
    assert "is not a model" in refusal(path, opener)
    assert cause in refusal(path, opener)


def test_a_missing_file_is_the_systems_error(path):
    with pytest.raises(FileNotFoundError):
        gu.load(path)


STATE = "model.json", "state"
CENTERS = *STATE, "cluster_centers_"
HUGE = written(
    np.lib.format.write_array_header_1_0,
    {"descr": "<f8", "fortran_order": False, "shape": (2**20, 2**8)},
)
NEWER = {
    "format version 99": setting("gpu_unsup.json", "version", to=99),
    "the estimator 'k_means'": setting("model.json", "estimator", to="k_means"),
    "the estimator 'os.getcwd'": setting("model.json", "estimator", to="os.getcwd"),
    "the parameter 'predict' of KMeans": setting("model.json", "parameters", "predict", to=1),
    "the attribute '__class__' of KMeans": setting(*STATE, "__class__", to=1),
    "values of type 'set'": setting(*STATE, "inertia_", to={"set": [1]}),
}
DAMAGED = {
    "no known format": ("kmeans", setting("gpu_unsup.json", "version", to="1")),
    "something is missing": ("kmeans", lambda members: members.pop("0.npy")),
    "has no 'cluster_centers_'": ("kmeans", lambda m: m["model.json"]["state"].clear()),
    "recursion": ("kmeans", setting("model.json", to=b"[" * 10**6)),
    "holds object": ("kmeans", setting(*CENTERS, to=np.array([{}]))),
    "0 bytes for the shape": ("kmeans", setting(*CENTERS, to=HUGE)),
    "cluster_centers_ has the shape (3, 2)": ("kmeans", setting(*CENTERS, to=np.eye(3, 2))),
    "_positions has the shape": ("umap", setting(*STATE, "positions", to=np.eye(2))),
    "children_ is not a tree": (
        "agglomerative",
        setting(*STATE, "children_", to=np.arange(70)[::-1].reshape(35, 2)),
    ),
    "_merges is not a tree": ("hdbscan", setting(*STATE, "merges", to=np.zeros((35, 4)))),
    "indices must be < 2": (
        "neighbors_sparse",
        setting(*STATE, "rows", "rows", "values", "csr_matrix", "shape", to=[36, 2]),
    ),
    "in the field 'extra'": ("hdbscan", setting(*STATE, "reach", "reachability", "extra", to=1)),
    "at position 9999": (
        "minibatch_streamed",
        setting(*STATE, "random", "random_state", "position", to=9999),
    ),
}


@pytest.mark.parametrize("cause", NEWER)
def test_newer_files(cause, path):
    message = refusal(rewrite(path, "kmeans", NEWER[cause]))
    assert "needs a newer gpu_unsup" in message
    assert cause in message


@pytest.mark.parametrize("cause", DAMAGED)
def test_files_that_do_not_add_up_are_refused_in_little_memory(cause, path):
    rewrite(path, *DAMAGED[cause])
    gu.load(fixture_for(DAMAGED[cause][0]))  # Imports are not to be counted.
    tracemalloc.start()
    try:
        message = refusal(path)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert "is damaged" in message
    assert cause in message
    assert peak < 2**24


def test_members_cannot_outgrow_the_file(path):
    assert "compressed" in refusal(rewrite(path, "kmeans", len, zipfile.ZIP_DEFLATED))
    content = bytearray(fixture_for("kmeans").read_bytes())
    struct.pack_into("<II", content, content.rindex(b"PK\x01\x02") + 20, 2**31, 2**31)
    path.write_bytes(content)
    assert "claim more bytes" in refusal(path)


def test_a_file_cut_short_is_damaged(path):
    content = fixture_for("kmeans").read_bytes()
    for length in [*range(4, len(content), 37), len(content) - 1]:
        path.write_bytes(content[:length])
        assert "is damaged: its end is missing" in refusal(path)


def test_a_changed_bit_is_refused_or_changes_nothing(path):
    gu.save(model := CASES["kmeans"].fitted(), path)
    content, rng, n_refused = path.read_bytes(), np.random.default_rng(0), 0
    for place, byte in enumerate(content):
        changed = bytes([byte ^ 1 << int(rng.integers(8))])
        path.write_bytes(content[:place] + changed + content[place + 1 :])
        try:
            assert bits(gu.load(path)) == bits(model)
        except ModelFileError as error:
            n_refused += str(error).isprintable()
    assert n_refused > 0.7 * len(content)  # The rest is ZIP's dates and the like.


def test_a_changed_bit_deep_in_a_long_array_is_refused(path):
    rows = np.random.default_rng(0).random((40_000, 2))
    gu.save(gu.NearestNeighbors().fit(rows), path)
    content = path.read_bytes()
    for row in rows[[0, 20_000, -1]]:
        changed = bytearray(content)
        changed[content.index(row.tobytes())] ^= 1
        path.write_bytes(changed)
        assert "is damaged: Bad CRC" in refusal(path)


def test_a_parameter_that_the_file_lacks_has_its_default(path):
    rewrite(path, "kmeans", lambda members: members["model.json"]["parameters"].pop("init"))
    assert gu.load(path).init == "k-means++"


def test_migrations_run_in_order_from_the_files_version_on_every_step(path, monkeypatch):
    def scaling_centers(change):
        def step(entry):
            if entry["estimator"] == "KMeans":
                entry["state"]["cluster_centers_"] = change(entry["state"]["cluster_centers_"])

        return step

    gu.save(model := make_pipeline(gu.PCA(), gu.KMeans(2)).fit(NEW), path)
    steps = [scaling_centers(lambda x: x + 1), scaling_centers(lambda x: x * 2)]
    monkeypatch.setattr(_versions, "MIGRATIONS", _versions.MIGRATIONS + steps)
    expected = ((model[-1].cluster_centers_ + 1) * 2).tolist()
    loaded = gu.load(path)
    assert loaded[-1].cluster_centers_.tolist() == expected
    gu.save(loaded, path)
    assert gu.load(path)[-1].cluster_centers_.tolist() == expected
    monkeypatch.undo()
    assert "needs a newer" in refusal(path)
