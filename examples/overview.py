"""Three methods side by side: the picture at the top of the README. Needs matplotlib."""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_digits

from gpu_unsup import HDBSCAN, TSNE, GaussianMixture, plot

N_ARMS = 5
rng = np.random.default_rng(0)
figure, (left, middle, right) = plt.subplots(1, 3, figsize=(12, 4.2), layout="constrained")

# The arms of a spiral, over scattered noise.
radii = np.sqrt(rng.uniform(0.03, 1, 95_000))
angles = 4 * radii + 2 * np.pi * rng.integers(N_ARMS, size=len(radii)) / N_ARMS
spiral = radii[:, None] * np.column_stack([np.cos(angles), np.sin(angles)])
points = np.vstack([rng.normal(spiral, 0.02), rng.uniform(-1.1, 1.1, (5_000, 2))])
arms = HDBSCAN(min_cluster_size=5_000, min_samples=40).fit_predict(points)
plot.clusters(points, arms, ax=left).set_title(f"HDBSCAN: {len(points):,} points")

# Six stretched clouds, some of which overlap.
centres = [[-4, 4], [3, 5], [0, 0], [5, -1], [-4, -4], [2, -5]]
clouds = []
for centre, turn in zip(centres, [0.6, -0.3, 2.2, 1.3, -0.7, 0.3], strict=True):
    rotation = [[np.cos(turn), np.sin(turn)], [-np.sin(turn), np.cos(turn)]]
    clouds.append(rng.normal(0, [1.4, rng.uniform(0.4, 0.9)], (10_000, 2)) @ rotation + centre)
rows = np.vstack(clouds)
mixture = GaussianMixture(6, n_init=3, random_state=0).fit(rows)
plot.clusters(rows, mixture.predict(rows), ax=middle)
plot.ellipses(mixture, ax=middle).set_title(f"GaussianMixture: {len(rows):,} points")

images, digits = load_digits(return_X_y=True)
embedding = TSNE(random_state=0).fit_transform(images)
plot.clusters(embedding, digits, ax=right).set_title(f"TSNE: {len(images):,} handwritten digits")
paper = {"boxstyle": "circle,pad=0.2", "facecolor": "white", "alpha": 0.85, "linewidth": 0}
for digit in range(10):
    centre = np.median(embedding[digits == digit], axis=0)
    right.text(*centre, str(digit), ha="center", va="center", weight="bold", bbox=paper)

for ax in (left, middle, right):
    ax.get_legend().remove()
    ax.set_axis_off()
figure.savefig("overview.png", dpi=120)
