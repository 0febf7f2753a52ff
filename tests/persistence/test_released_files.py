"""Every release opens the files of all earlier ones, whole.

If a test here fails, what an estimator stores has changed. Leave the fixtures as they are, and
follow "Changing what is stored" in docs/saving.md.
"""

import numpy as np
import pytest

import gpu_unsup
from gpu_unsup.persistence import read_metadata
from gpu_unsup.persistence._layouts import LAYOUTS, RECORDS
from gpu_unsup.persistence._versions import current_version
from tests.persistence.cases import CASES, QUESTIONS, answers, estimators_in
from tests.persistence.comparing import bits, leaves, structure
from tests.persistence.record import FIXTURES, as_json, fixture_for

each_file = pytest.mark.parametrize(
    "path", sorted(FIXTURES.glob("*/*.model")), ids=lambda path: f"{path.parent.name}-{path.stem}"
)


def public_estimators():
    public = {name: getattr(gpu_unsup, name) for name in gpu_unsup.__all__}
    return {name: x for name, x in public.items() if isinstance(x, type) and hasattr(x, "fit")}


@each_file
def test_a_file_gives_its_recorded_answers(path):
    model = gpu_unsup.load(path)
    found, recorded = as_json(answers(model, CASES[path.stem])), read_metadata(path)
    assert recorded
    assert recorded.keys() <= found.keys()
    for name, expected in recorded.items():
        if not isinstance(expected, list):
            assert found[name] == expected, name
        elif name == "/transform" and hasattr(model, "embedding_"):
            # A descent magnifies the last bit, which differs between processors.
            near = 0.05 * np.ptp(model.embedding_)
            np.testing.assert_allclose(found[name], expected, atol=near, err_msg=name)
        else:
            np.testing.assert_allclose(found[name], expected, rtol=1e-4, atol=1e-5, err_msg=name)


@each_file
def test_a_file_holds_all_that_a_fit_does_today(path):
    loaded, fresh = gpu_unsup.load(path), CASES[path.stem].fitted()
    assert structure(loaded) == structure(fresh)
    for ours, theirs in zip(estimators_in(loaded), estimators_in(fresh), strict=True):
        given = [{**model.get_params(), "device": None} for model in (ours, theirs)]
        assert bits(given[0]) == bits(given[1])


def test_every_version_has_files_and_the_current_one_has_every_case():
    versions = {path.parent.name for path in FIXTURES.glob("*/*.model")}
    assert versions == {f"v{number + 1}" for number in range(current_version())}
    assert [name for name in CASES if not fixture_for(name).exists()] == []


def test_the_files_hold_every_estimator_attribute_and_record():
    models = [x for name in CASES for x in estimators_in(gpu_unsup.load(fixture_for(name)))]
    assert {type(model).__name__ for model in models} == LAYOUTS.keys()
    assert LAYOUTS.keys() == public_estimators().keys()
    for name, layout in LAYOUTS.items():
        held = {key for model in models if type(model).__name__ == name for key in vars(model)}
        declared = {*layout.attributes().values()} - {"feature_names_in_", "_sklearn_output_config"}
        assert declared <= held, name
    types = {leaf for leaf in leaves(models).values() if isinstance(leaf, str)}
    assert {record.__name__ for record in RECORDS.values()} <= types


@pytest.mark.parametrize("name", sorted(public_estimators()))
def test_every_method_that_reads_a_fit_is_asked(name):
    kind = public_estimators()[name]
    methods = {key for key in dir(kind) if key[0] != "_" and callable(getattr(kind, key))}
    others = ("fit", "set_", "get_params", "get_metadata_routing")
    assert {key for key in methods if not key.startswith(others)} <= QUESTIONS.keys()
