"""The kernels of k-means."""

import numpy as np

from gpu_unsup._core.matrix import stored_values
from gpu_unsup.kernels.distances import distances_to_all, sq_distances_to_assigned
from gpu_unsup.kernels.means import cluster_means
from gpu_unsup.kernels.nearest import nearest_centers
from gpu_unsup.kernels.rows import Rows, largest_magnitude
from gpu_unsup.kernels.seeding import seed_search
from gpu_unsup.kernels.selfcheck import Results
from gpu_unsup.kernels.shift import read_shift

# Widths on either side of where kernels change; none fills its tiles.
WIDTHS = {
    "float32": (3, 21, 75, 131),
    "float64": (3, 21),
    "csr float32": (40,),
    "csr float64": (7,),
}
BUILDS_ON = ()
_N_CENTERS = 70


def results(rows: Rows, X: np.ndarray) -> Results:
    device, rng = rows.device, np.random.default_rng(0)
    centers = X[:_N_CENTERS].astype(np.float64)
    centers[1] = np.nextafter(X[0], 3)  # A close call for every row that is nearest to these.
    magnitude = largest_magnitude(stored_values(rows.values), device)
    yield "magnitudes", device.put(np.array([magnitude]))

    nearest, means = (
        nearest_centers(rows, _N_CENTERS, repeated=True),
        cluster_means(rows, _N_CENTERS),
    )
    plain_means = cluster_means(rows.unweighted(), _N_CENTERS)
    for step, moved in enumerate((device.put(centers), device.put(centers + 2.0**-4))):
        labels = nearest.assign(moved)
        yield f"labels (pass {step})", labels
        yield f"own distances (pass {step})", sq_distances_to_assigned(rows, moved, labels)
        mean, weights, n_moved = means.update(labels)
        yield f"cluster sums (pass {step})", mean * weights[:, None]
        mean, sizes, _ = plain_means.update(labels)
        yield f"unweighted sums (pass {step})", mean * sizes[:, None]
        yield f"counts of moved rows (pass {step})", n_moved
    shift, beside = read_shift(device.put(centers), moved, device, n_moved, weights)
    yield "shifts", device.put(np.r_[shift, beside])
    yield "distances", distances_to_all(rows, moved)

    search = seed_search(rows, 0, 3, 4)
    for step in range(2):
        candidates = search.sample(device.put(rng.uniform(size=4)))
        yield f"candidates (round {step})", candidates
        yield f"gains (round {step})", search.gains(candidates)
        search.accept(device.put(np.array([step], dtype=np.int64)))
