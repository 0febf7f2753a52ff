"""Distances between rows, and the measures that are made of them."""
