"""UMAP: a fuzzy graph of neighbours, a start, and a descent that lays the graph out."""
