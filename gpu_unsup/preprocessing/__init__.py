"""Scaling."""

from gpu_unsup._core.absent import explain_absent_names
from gpu_unsup.preprocessing._standard_scaler import StandardScaler

__all__ = ["StandardScaler"]

explain_absent_names(__name__)
