"""Every kernel compiles offline with NVRTC, within its resources, to the instructions intended."""

import os
import re
from pathlib import Path

import pytest

from gpu_unsup.kernels.cuda.catalog import KERNELS
from tests.kernels.cuda.offline import compile_for, disassemble, innermost_loops, require_nvrtc
from tests.kernels.cuda.probes import PROBES

ARCHITECTURES = (75, 80, 90, 120)
EVERYTHING = os.environ.get("GPU_UNSUP_COMPILE_ALL") == "1"
TARGETS = [
    (kernel, architecture)
    for kernel in KERNELS.values()
    for architecture in ARCHITECTURES
    if EVERYTHING or architecture == 90 or kernel.element != "double"
]
TENSOR = KERNELS["screen_tensor", None]
FLOAT64 = re.compile(r"\bD(ADD|MUL|FMA|SETP)\b|\.F64\b")


@pytest.mark.parametrize(("kernel", "architecture"), TARGETS, ids=str)
def test_kernel_compiles_without_spills_and_within_its_shared_memory(kernel, architecture):
    compiled = compile_for(kernel, architecture)
    # Registers are budgeted for CUDA 13's compiler. An older one may spill, which costs only time.
    assert compiled.local_bytes == 0 or require_nvrtc().getVersion() < (13, 0)
    assert compiled.shared_bytes <= (40 if "mma_16x8x16" in kernel.source else 24) * 1024


@pytest.mark.parametrize("architecture", [75, 90])
@pytest.mark.parametrize("probe", PROBES.values(), ids=str)
def test_probes_compile(probe, architecture):
    assert compile_for(probe, architecture).registers > 0


def test_catalog_lists_every_kernel_in_the_sources():
    sources = "".join(path.read_text() for path in TENSOR.path.parent.glob("*.cu*"))
    declared = re.findall(r"__global__ void\s+(?:__launch_bounds__\(.*?\)\s+)?(\w+)", sources)
    assert sorted(declared) == sorted({function for function, _ in KERNELS})


@pytest.mark.parametrize(("size", "products"), [("", 128), ("_medium", 64), ("_short", 32)])
@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_tensor_screen_uses_tensor_cores_and_wide_loads(architecture, size, products, tmp_path):
    code = disassemble(compile_for(KERNELS[f"screen_tensor{size}", None], architecture), tmp_path)
    if architecture == 75:
        assert code.count("HMMA.1688.F32") >= 2 * products
    else:
        assert code.count("HMMA.16816.F32") >= products
        assert re.search(r"LDGSTS\S*\.128", code)
    assert re.search(r"LDG\S*\.128", code)
    assert re.search(r"LDS\S*\.128", code)


@pytest.mark.parametrize("function", ["cross_split", "multiply_split", "sum_clusters_split"])
def test_split_tiles_keep_their_operands_in_place(function, tmp_path):
    loops = innermost_loops(disassemble(compile_for(KERNELS[function, None], 90), tmp_path))
    assert max(len(loop) for loop in loops if "HMMA.16816.F32" in loop) < 400  # 224 are arithmetic.


def test_the_manual_names_every_kernel():
    docs = Path(__file__).parents[3] / "docs"
    text = "".join((docs / page).read_text("utf-8") for page in ("cuda.md", "cuda_index.md"))
    assert {function for function, _ in KERNELS} - set(re.findall(r"`(\w+)`", text)) == set()


@pytest.mark.parametrize("function", ["screen_direct", "measure_all", "score_candidates"])
def test_direct_tile_reads_shared_memory_in_vectors(function, tmp_path):
    assert "LDS.128" in disassemble(compile_for(KERNELS[function, "float"], 90), tmp_path)


@pytest.mark.parametrize(
    "kernel",
    [TENSOR, *(KERNELS[name, "float"] for name in ("pack_rows", "screen_direct", "measure_all"))],
    ids=str,
)
def test_float32_passes_do_no_float64_arithmetic(kernel, tmp_path):
    assert FLOAT64.search(disassemble(compile_for(KERNELS["settle", "float"], 90), tmp_path))
    assert not FLOAT64.search(disassemble(compile_for(kernel, 90), tmp_path))


@pytest.mark.parametrize(
    ("function", "least_share"),
    [
        ("measure_scaled", 0.85),
        ("measure_whitened", 0.8),
        ("whiten_rows", 0.8),
        ("sum_squares", 0.65),
        ("sum_drifts", 0.55),
        ("sum_products", 0.55),
        ("blend_gaps", 0.2),
        ("normalise_joints", 0.2),
    ],
)
def test_a_mixtures_inner_loops_are_float32_arithmetic(function, least_share, tmp_path):
    """The estimates in docs/cuda.md rest on these shares of the instructions."""
    loops = innermost_loops(disassemble(compile_for(KERNELS[function, "float"], 90), tmp_path))
    multiplying = [
        loop for loop in loops if loop.count("FFMA.FTZ") >= 16 and "SHFL.IDX" not in loop
    ]
    assert multiplying
    for loop in multiplying:
        arithmetic = [name for name in loop if name.startswith(("FFMA", "FADD", "FMUL"))]
        assert len(arithmetic) >= least_share * len(loop)
        assert not FLOAT64.search(" ".join(loop))


@pytest.mark.parametrize("function", ["measure_scaled", "measure_whitened", "whiten_rows"])
def test_whitening_loads_only_vectors(function, tmp_path):
    code = disassemble(compile_for(KERNELS[function, "float"], 90), tmp_path)
    assert set(re.findall(r"LDG\.E(\.\d+)?", code)) == {".128"}
