"""PyTorch tensors give NumPy's answers, as tensors."""

import pickle

import numpy as np
import pytest
import scipy.sparse
import torch
from numpy.testing import assert_allclose, assert_array_equal
from torch.overrides import TorchFunctionMode
from torch.utils.dlpack import DLDeviceType

import gpu_unsup as gu
from gpu_unsup._core import cuda
from gpu_unsup._core.intake import take_in
from tests.integration.recipes import run_recipe
from tests.integration.workflows import GROUPS, WORKFLOWS, X, assert_same_answers, results

# How each tensor is made from float32 rows, and the dtype that it is worked on in.
KINDS = {
    "float32": (torch.clone, np.float32),
    "float64": (torch.Tensor.double, np.float64),
    "float16": (torch.Tensor.half, np.float32),
    "bfloat16 with gradients": (lambda t: t.bfloat16().requires_grad_() * 1, np.float32),
    "parameter": (torch.nn.Parameter, np.float32),
    "strided": (lambda t: t.T.repeat_interleave(2, dim=1).T[::2], np.float32),
    "uint8": (torch.Tensor.byte, np.float64),
}
SPARSE = {
    "coo": torch.Tensor.to_sparse,
    "csr": torch.Tensor.to_sparse_csr,
    "csc in half precision": lambda t: t.half().to_sparse_csc(),
    "with repeats": lambda t: torch.sparse_coo_tensor(
        t.nonzero().T.repeat(1, 2), t[t != 0].repeat(2) / 2, t.shape, check_invariants=True
    ),
}


def read(tensor):
    assert type(tensor) is torch.Tensor
    return tensor.numpy()


def tracked(values):
    tensor = torch.tensor(values)
    return tensor.bfloat16().requires_grad_() if tensor.is_floating_point() else tensor


def test_every_estimator_and_metric_is_tried():
    for package in gu.cluster, gu.decomposition, gu.manifold, gu.metrics, gu.mixture, gu.neighbors:
        assert set(package.__all__) <= set(WORKFLOWS)


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("name", WORKFLOWS)
def test_dense_tensors(name, kind):
    make, dtype = KINDS[kind]
    found = results(name, tracked, lambda rows: make(torch.tensor(rows)))
    assert_same_answers(found, results(name, np.array, lambda rows: rows.astype(dtype)), read)


@pytest.mark.filterwarnings("ignore:Sparse CS")
@pytest.mark.parametrize("kind", SPARSE)
@pytest.mark.parametrize("name", ["KMeans", "DBSCAN", "NearestNeighbors", "silhouette_samples"])
def test_sparse_tensors(name, kind):
    found = results(name, tracked, lambda a: SPARSE[kind](torch.tensor(a * (a > 100))))
    expected = results(name, np.array, lambda a: scipy.sparse.csr_matrix(a * (a > 100)))
    assert_same_answers(found, expected, read)


def test_the_manuals_example():
    centres = run_recipe("PyTorch and JAX")["centres"]
    assert (centres.dtype, centres.shape, centres.requires_grad) == (
        torch.float32,
        (1000, 32),
        False,
    )


def test_a_contiguous_tensor_is_used_in_place():
    tensor = torch.tensor(X, requires_grad=True)
    assert take_in(tensor).values.ctypes.data == tensor.data_ptr()


def test_models_are_stored_without_tensors(tmp_path):
    model = gu.KMeans(4, init=tracked(X[:4])).fit(tracked(X))
    assert b"torch" not in pickle.dumps(model)
    gu.save(model, tmp_path / "model")
    assert_array_equal(gu.load(tmp_path / "model").predict(X), model.labels_.numpy())


def test_sweeps_and_descriptions():
    assert gu.choose_k(gu.KMeans(random_state=0), tracked(X), range(2, 7)).best_k == 4
    described = gu.describe_clusters(tracked(X), tracked(GROUPS))
    assert described.to_dict() == gu.describe_clusters(X, GROUPS).to_dict()


@pytest.mark.parametrize(
    ("tensor", "message"),
    [
        (torch.ones(9, 2, dtype=torch.complex64).conj(), "Complex data"),
        (torch.ones(9, 2, 3), "Expected a 2D"),
        (torch.full((9, 2), torch.nan).half(), "NaN.*row 0"),
    ],
)
def test_bad_tensors_are_named(tensor, message):
    with pytest.raises(ValueError, match=message):
        gu.KMeans(2).fit(tensor)


class OnApple(torch.Tensor):
    """Stands in for a tensor on "mps": its values are in host memory, but it does not say so."""

    device = torch.device("mps")

    def __dlpack_device__(self):
        return DLDeviceType.kDLMetal, 0

    def numpy(self, *, force=False):
        if not force:
            raise TypeError("Copy the tensor to host memory first.")
        return self.as_subclass(torch.Tensor).numpy(force=True)


class AppleGpu(TorchFunctionMode):
    """Makes `OnApple` tensors, and like the real device refuses float64."""

    def __torch_function__(self, function, types, arguments=(), options=None):
        if (options or {}).get("device") != OnApple.device:
            return function(*arguments, **options or {})
        tensor = function(*arguments, **options | {"device": "cpu"})
        if tensor.dtype == torch.float64:
            raise TypeError("MPS has no float64.")
        return tensor.as_subclass(OnApple)


@pytest.mark.parametrize("is_real", [False, True], ids=["stand-in", "real"])
@pytest.mark.parametrize("name", WORKFLOWS)
def test_tensors_on_apples_gpu(name, is_real):
    def read_back(tensor):
        assert tensor.device.type == "mps"
        values = tensor.numpy(force=True)
        return values.astype(np.int32) if values.dtype == np.int64 else values

    def put(values):
        return torch.asarray(values, device=OnApple.device)

    if not is_real:
        with AppleGpu():
            found = results(name, put)
    elif torch.backends.mps.is_available():
        found = results(name, put)
    else:
        pytest.skip("needs Apple's GPU")
    assert_same_answers(found, results(name, np.array), read_back, has_64_bits=False)


def test_a_cuda_tensor_without_cupy_is_worked_on_by_the_cpu(monkeypatch):
    class OnCuda(torch.Tensor):
        def __dlpack_device__(self):
            return DLDeviceType.kDLCUDA, 0

    def refuse(index=None):
        raise gu.DeviceError("CuPy is not installed.")

    monkeypatch.setattr(cuda, "open_gpu", refuse)
    rows, labels = (torch.tensor(values).as_subclass(OnCuda) for values in (X, GROUPS))
    assert_allclose(read(gu.PCA(2).fit_transform(rows)), gu.PCA(2).fit_transform(X))
    assert gu.adjusted_rand_score(labels, labels) == 1
    with pytest.raises(gu.DeviceError, match="CuPy"):
        gu.PCA(2, device="cuda").fit(rows)
