"""Choosing the number of clusters."""

from gpu_unsup._core.absent import explain_absent_names
from gpu_unsup.model_selection._choice import Choice, NoElbowWarning
from gpu_unsup.model_selection._choose_k import choose_k

__all__ = ["Choice", "NoElbowWarning", "choose_k"]

explain_absent_names(__name__)
