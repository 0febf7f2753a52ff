"""CUDA tensors and JAX's GPU arrays stay on the GPU."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import gpu_unsup as gu
from gpu_unsup._core.cuda import CudaDevice
from gpu_unsup._core.intake import take_in
from tests.backends import cuda_backend
from tests.integration.workflows import WORKFLOWS, X, assert_same_answers, results
from tests.samples import blobs

pytestmark = pytest.mark.cuda
LARGE = blobs(200_000, 16, dtype=np.float32)[0]


class Torch:
    has_64_bits = True

    def __init__(self):
        self.torch = pytest.importorskip("torch")
        if not self.torch.cuda.is_available():
            pytest.skip("needs PyTorch for CUDA")

    def put(self, values):
        return self.torch.tensor(values, device="cuda")

    def put_awkwardly(self, rows):
        return self.put(rows).bfloat16().requires_grad_().T.contiguous().T

    def read(self, tensor):
        assert tensor.is_cuda
        return tensor.cpu().numpy()

    def address(self, tensor):
        return tensor.data_ptr()


class Jax:
    has_64_bits = False

    def __init__(self):
        self.jax = pytest.importorskip("jax")
        if self.jax.default_backend() != "gpu":
            pytest.skip("needs JAX for CUDA")

    def put(self, values):
        return self.jax.numpy.asarray(values)

    def put_awkwardly(self, rows):
        return self.put(rows).astype("bfloat16")

    def read(self, array):
        assert array.device.platform == "gpu"
        return np.asarray(array)

    def address(self, array):
        return array.unsafe_buffer_pointer()


@pytest.fixture(autouse=True)
def _needs_a_card():
    cuda_backend()


@pytest.fixture(params=[Torch, Jax])
def library(request):
    return request.param()


@pytest.mark.parametrize("form", ["put", "put_awkwardly"])
@pytest.mark.parametrize("name", WORKFLOWS)
def test_answers_are_those_of_host_arrays_on_the_same_gpu(library, name, form):
    found = results(name, library.put, getattr(library, form), "auto")
    expected = results(name, np.array, device="cuda")
    assert_same_answers(found, expected, library.read, has_64_bits=library.has_64_bits)


def test_results_return_to_the_gpu_after_work_on_the_cpu(library):
    found, expected = results("PCA", library.put), results("PCA", np.array)
    assert_same_answers(found, expected, library.read, has_64_bits=library.has_64_bits)


def test_rows_and_results_never_visit_the_host(library, monkeypatch):
    def fit():
        return gu.KMeans(4, init=LARGE[:4]).fit_predict(rows), gu.PCA(2).fit_transform(rows)

    def counting(copy):
        return lambda gpu, array: sizes.append(array.size) or copy(gpu, array)

    rows, sizes = library.put(LARGE), []
    assert take_in(rows).values.data.ptr == library.address(rows)
    fit()  # The first use of a card checks it, with copies of its own.
    for name in "put", "read":
        monkeypatch.setattr(CudaDevice, name, counting(getattr(CudaDevice, name)))
    assert [len(library.read(result)) for result in fit()] == [len(LARGE)] * 2
    assert 0 < max(sizes) < len(LARGE) // 2


def test_work_queued_on_another_stream_is_awaited():
    library = Torch()
    torch, rows = library.torch, library.put(LARGE)
    model = gu.PCA(2).fit(rows)
    expected, late = library.read(model.transform(rows)), torch.zeros_like(rows)
    busy = torch.ones(8192, 8192, device="cuda")
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        for _ in range(20):
            busy @ busy
        late.copy_(rows)
        assert_array_equal(library.read(model.transform(late) * 2), expected * 2)


def test_a_sparse_cuda_tensor():
    library = Torch()
    labels = gu.KMeans(4, random_state=0).fit_predict(library.put(X).to_sparse())
    assert_array_equal(library.read(labels), gu.KMeans(4, random_state=0).fit_predict(X))
