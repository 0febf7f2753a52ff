"""Neighbour searches."""
