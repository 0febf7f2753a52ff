"""Mixture models."""

from gpu_unsup._core.absent import explain_absent_names
from gpu_unsup.mixture._gaussian_mixture import GaussianMixture

__all__ = ["GaussianMixture"]

explain_absent_names(__name__)
