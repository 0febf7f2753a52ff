"""Scaling."""

from gpu_unsup.preprocessing._standard_scaler import StandardScaler

__all__ = ["StandardScaler"]
