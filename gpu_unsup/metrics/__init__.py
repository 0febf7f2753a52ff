"""Scores of clusterings, and distances."""
