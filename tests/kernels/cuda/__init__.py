"""The checks that stand in for a GPU. docs/cuda.md describes them."""
