"""Embeddings and their quality."""
