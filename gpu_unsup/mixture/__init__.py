"""Mixture models."""

from gpu_unsup.mixture._gaussian_mixture import GaussianMixture

__all__ = ["GaussianMixture"]
