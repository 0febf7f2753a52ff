"""The kernels of Gaussian mixtures."""

from typing import get_args

import numpy as np

from gpu_unsup.kernels.maximising import as_gaussians, find_extremes, maximise
from gpu_unsup.kernels.mixture import (
    Gaussians,
    Output,
    Structure,
    mixture_passes,
    precision_factors,
)
from gpu_unsup.kernels.rows import Rows
from gpu_unsup.kernels.selfcheck import Results

WIDTHS = {"float32": (3, 21, 75), "float64": (3, 21)}
BUILDS_ON = ("kmeans",)  # It makes the starts.
_N_COMPONENTS = 5


def results(rows: Rows, X: np.ndarray) -> Results:
    device, k, d = rows.device, _N_COMPONENTS, X.shape[1]
    spreads = 1 + np.arange(k)[:, None, None] / (k * d)
    factors = precision_factors(device.put(spreads * (np.eye(d) + 0.5)), device)
    yield "precision factors", factors
    means, zeros = device.put(X[:k].astype(np.float64)), device.put(np.zeros(k))
    labels = device.put(np.arange(len(X), dtype=np.int32) % k)
    shares = device.put(np.random.default_rng(0).random((len(X), k)))
    by_structure = {"full": factors, "tied": factors[:1, ...], "diag": means}
    for structure in get_args(Structure):
        gaussians = Gaussians(means, by_structure[structure], zeros)
        for precise in False, True:
            passes = mixture_passes(rows, k, structure, precise=precise)
            moments, log_likelihood = passes.expect(gaussians, means, zeros)
            found = {"log-likelihoods": log_likelihood, **moments._asdict()}
            found["given moments"] = passes.weigh(0, shares, means).second
            found["labelled moments"] = passes.weigh_labels(labels, means).second
            found |= {output: passes.evaluate(gaussians, output) for output in get_args(Output)}
            mixture, shifts = maximise(moments, means, structure, 1.0, device)
            found |= {**mixture._asdict(), "heights": as_gaussians(mixture, device).heights}
            found["extremes"] = find_extremes(mixture, shifts, device)
            for what, result in found.items():
                yield f"{what} ({structure}{', in float64' * precise})", result
