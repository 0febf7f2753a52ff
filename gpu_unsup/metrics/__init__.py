"""Scores of clusterings, and distances."""

from gpu_unsup._core.absent import explain_absent_names
from gpu_unsup.metrics._agreement import (
    adjusted_mutual_info_score,
    adjusted_rand_score,
    mutual_info_score,
    normalized_mutual_info_score,
)
from gpu_unsup.metrics._dispersion import calinski_harabasz_score, davies_bouldin_score
from gpu_unsup.metrics._pairwise import (
    pairwise_distances,
    pairwise_distances_argmin,
    pairwise_distances_argmin_min,
)
from gpu_unsup.metrics._silhouette import silhouette_samples, silhouette_score

__all__ = [
    "adjusted_mutual_info_score",
    "adjusted_rand_score",
    "calinski_harabasz_score",
    "davies_bouldin_score",
    "mutual_info_score",
    "normalized_mutual_info_score",
    "pairwise_distances",
    "pairwise_distances_argmin",
    "pairwise_distances_argmin_min",
    "silhouette_samples",
    "silhouette_score",
]

explain_absent_names(__name__)
