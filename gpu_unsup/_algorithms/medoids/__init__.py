"""k-medoids, by swaps that can be scored with no matrix of distances."""
