"""Embeddings, and how well they keep neighbours."""

from gpu_unsup._core.absent import explain_absent_names
from gpu_unsup.manifold._trustworthiness import trustworthiness
from gpu_unsup.manifold._tsne import TSNE
from gpu_unsup.manifold._umap import UMAP

__all__ = ["TSNE", "UMAP", "trustworthiness"]

explain_absent_names(__name__)
