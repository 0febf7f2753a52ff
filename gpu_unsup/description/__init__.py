"""What the clusters are like, in the units of the table that they came from."""

from gpu_unsup.description._describe import describe_clusters
from gpu_unsup.description._description import Description, Mark

__all__ = ["Description", "Mark", "describe_clusters"]
