"""Embeddings, and how well they keep neighbours."""

from gpu_unsup.manifold._trustworthiness import trustworthiness

__all__ = ["trustworthiness"]
