"""The stages that t-SNE and UMAP share: neighbours, their weights, and an order of rows."""
