"""Saved models, as arrays and JSON, and files that are replaced in one step."""

from gpu_unsup.persistence._atomic import replacing
from gpu_unsup.persistence._errors import ModelFileError
from gpu_unsup.persistence._saving import load, read_metadata, save

__all__ = ["ModelFileError", "load", "read_metadata", "replacing", "save"]
