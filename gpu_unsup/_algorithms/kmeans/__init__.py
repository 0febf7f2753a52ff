"""k-means: starts, Lloyd iterations and mini-batch updates."""
