"""Every kernel instantiation that the library launches, and the sizes fixed in their sources."""

from pathlib import Path

from gpu_unsup._core.cuda_source import Kernel, read_constant, read_source

_FOLDER = Path(__file__).resolve().parent
_PLAIN, _FLOAT, _BOTH = (None,), ("float",), ("float", "double")

_INSTANTIATIONS: dict[str, dict[str, tuple[str | None, ...]]] = {
    "magnitude.cu": {"find_largest": _BOTH},
    "prepare.cu": {"find_origin": _FLOAT, "pack_rows": _FLOAT, "prepare_centers": _BOTH},
    "screen_tensor.cu": {"screen_tensor": _PLAIN},
    "screen_direct.cu": {"screen_direct": _BOTH},
    "settle.cu": {"settle": _BOTH, "join_labels": _BOTH},
    "grouping.cu": {"rank_rows": _PLAIN, "lay_out_clusters": _PLAIN, "place_rows": _PLAIN},
    "means.cu": {"sum_segments": _BOTH, "sum_csr_segments": _BOTH, "finish_means": _BOTH},
    "distances.cu": {"split_centers": _FLOAT, "measure_assigned": _BOTH, "measure_all": _BOTH},
    "seeding.cu": {
        "score_candidates": _BOTH,
        "add_shares": _PLAIN,
        "accept_seed": _BOTH,
        "sample_rows": _BOTH,
    },
    "csr.cu": {"scatter_csr": _BOTH},
    "csr_distances.cu": {
        "summarise_centers": _PLAIN,
        "measure_csr": _BOTH,
        "label_csr": _BOTH,
        "measure_csr_assigned": _BOTH,
    },
    "whitening.cu": {
        "transpose_rows": _BOTH,
        "pack_scales": _BOTH,
        "pack_panels": _BOTH,
        "measure_scaled": _BOTH,
        "measure_whitened": _BOTH,
        "whiten_rows": _BOTH,
    },
    "responsibilities.cu": {"normalise_joints": _BOTH, "spread_shares": _BOTH},
    "moments.cu": {
        "sum_squares": _BOTH,
        "sum_products": _BOTH,
        "blend_gaps": _BOTH,
        "sum_drifts": _BOTH,
        "finish_moments": _PLAIN,
    },
    "factors.cu": {"eliminate_panel": _PLAIN, "finish_factors": _PLAIN},
}

KERNELS = {
    (function, element): Kernel(_FOLDER / file, function, element)
    for file, functions in _INSTANTIATIONS.items()
    for function, elements in functions.items()
    for element in elements
}


def _constant(file: str, name: str) -> int:
    return read_constant(read_source(_FOLDER / file), name)


THREADS = _constant("common.cuh", "THREADS")
WARP = _constant("common.cuh", "WARP")
TILE_ROWS = _constant("tiling.cuh", "TILE_ROWS")
DIRECT_DEPTH = _constant("direct_tile.cuh", "DIRECT_DEPTH")
PACKED_CENTERS = _constant("packing.cuh", "PACKED_CENTERS")
SLAB = _constant("packing.cuh", "SLAB")
STRETCH = _constant("means.cu", "STRETCH")
TRIALS_PER_PASS = _constant("seeding.cu", "TRIALS_PER_PASS")
PANEL = _constant("whitening.cu", "PANEL")
THREAD_BYTES = _constant("whitening.cu", "THREAD_BYTES")
SHARES_PER_THREAD = _constant("responsibilities.cu", "SHARES_PER_THREAD")
SIDE_BYTES = _constant("moments.cu", "SIDE_BYTES")
GROUP_BYTES = _constant("moments.cu", "GROUP_BYTES")
CELL_COLUMNS = _constant("moments.cu", "CELL_COLUMNS")
BLENDED_COLUMNS = _constant("moments.cu", "BLENDED_COLUMNS")
CARRY_ROWS = _constant("moments.cu", "CARRY_ROWS")
PIVOTS = _constant("factors.cu", "PIVOTS")
