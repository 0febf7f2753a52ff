"""The least that the main kernels must move and compute in each GPU case, from its shape."""

from typing import Any, NamedTuple


class Work(NamedTuple):
    n_bytes: float  # Each input read once, and each output written once.
    operations: float = 0  # A multiply-add is two. None are counted where the data decide them.
    unit: str = "float32"  # Or "half", on tensor cores.


def _lloyd(job: Any, n: int, d: int) -> dict[str, Work]:
    passes = job.n_iter + 1
    return {
        "screen_tensor": Work(passes * n * (2 * d + 12), passes * 2 * n * d * job.k, "half"),
        "post_moves": Work(n * (4 * d + 8 * job.n_iter)),
        "pack_rows": Work(n * (6 * d + 8)),
        "measure_assigned": Work(n * (4 * d + 12)),
        "find_largest": Work(4 * n * d),
    }


def _gmm(job: Any, n: int, d: int) -> dict[str, Work]:
    k = len(job.start.weights)
    pairs, tables = job.n_iter * n * k, job.n_iter * 4 * n * (d + k)
    return {
        "measure_scaled": Work(tables, 4 * pairs * d),
        "measure_whitened": Work(tables, pairs * d * (d + 3)),
        "normalise_joints": Work(4 * pairs),
        # As if no pair could be skipped.
        "sum_squares": Work(tables, 6 * pairs * d),
        "sum_products": Work(tables, pairs * d * (d + 4)),
    }


def _pca(job: Any, n: int, d: int) -> dict[str, Work]:
    """A float32 product is three in half precision."""
    return {
        "sum_columns": Work(4 * n * d),
        "split_columns": Work(8 * n * d),
        "split_rows": Work(8 * n * d),
        "cross_split": Work(4 * n * d, 3 * n * d * (d + 1), "half"),
        "multiply_split": Work(4 * n * (d + job.k), 6 * n * d * job.k, "half"),
    }


def _searches(job: Any, n: int, d: int) -> dict[str, Work]:
    return {
        "sift_": Work(2 * n * d, 2 * n * n * d, "half"),
        "search_": Work(n * (4 * d + 8)),
        "order_chunks": Work(n * (4 * d + 4)),
        "count_buckets": Work(n * (4 * d + 8)),
        "fill_buckets": Work(n * (4 * d + 28)),
        "count_in_buckets": Work(32 * n),
        "connect_in_buckets": Work(28 * n),
        "label_in_buckets": Work(33 * n),
    }


def _silhouette(job: Any, n: int, d: int) -> dict[str, Work]:
    return {"sum_clusters_split": Work(4 * n * d, 6 * n * n * d, "half")}


def _ward(job: Any, n: int, d: int) -> dict[str, Work]:
    """The first round alone, in which every row meets every other."""
    return {"screen_ward": Work(4 * n * d, 3 * n * n * d)}


def _tsne(job: Any, n: int, d: int) -> dict[str, Work]:
    iterations, edges = 1000, 90 * n  # Before the graph is made symmetric.
    return _searches(job, n, d) | {
        "follow_edges": Work(iterations * (8 * edges + 16 * n), iterations * 10 * edges),
        "spread_points": Work(iterations * 8 * n),
    }


_FAMILIES = {
    "lloyd": _lloyd,
    "gmm": _gmm,
    "pca": _pca,
    "silhouette": _silhouette,
    "ward": _ward,
    "tsne": _tsne,
}


def work_in(case: str, job: Any) -> dict[str, Work]:
    """By the beginning of a kernel's name."""
    return _FAMILIES.get(case.split("_")[1], _searches)(job, *job.X.shape)
