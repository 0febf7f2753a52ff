"""Worked results from textbooks, as a plain scikit-learn script."""

import numpy as np
from sklearn import metrics
from sklearn.cluster import DBSCAN, KMeans
from sklearn.datasets import load_digits, load_iris, make_moons
from sklearn.decomposition import PCA
from sklearn.metrics import adjusted_rand_score, silhouette_score
from sklearn.mixture import GaussianMixture
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler


def show(name, *values, digits=4):
    print(f"{name}:", *(f"{value:.{digits}f}" for part in values for value in np.ravel(part)))


def k_means(k):
    return KMeans(k, n_init=10, random_state=42)


model = KMeans(2, init=[[3], [11]], n_init=1).fit([[2], [3], [4], [10], [11], [12]])
show("six numbers", model.cluster_centers_, model.inertia_)

line = [[1, 2, 3], [2, 4, 6], [3, 6, 9], [4, 8, 12]]
show("covariance", PCA().fit(line).get_covariance() * 3 / 5, digits=2)

rows = [[1, 2], [2, 3], [4, 5], [5, 4]]
pca = PCA().fit(rows)
show("singular values", pca.singular_values_**2)
show("first axis", pca.components_[0] * 13**0.5, pca.transform(rows)[:, 0] * 13**0.5, digits=2)
show("ratios", pca.explained_variance_ratio_ * 15)
print("components:", *(PCA(share).fit(rows).n_components_ for share in (0.90, 0.95)))

iris = load_iris()
scaled = StandardScaler().fit_transform(iris.data)
show("iris ratios", [PCA().fit(X).explained_variance_ratio_[0] for X in (iris.data, scaled)])
labels = k_means(3).fit_predict(scaled)
show(
    "iris",
    silhouette_score(scaled, labels),
    metrics.davies_bouldin_score(scaled, labels),
    adjusted_rand_score(iris.target, labels),
)
mixture = GaussianMixture(3, random_state=42).fit(iris.data)
show("free parameters", (mixture.bic(iris.data) - mixture.aic(iris.data)) / (np.log(150) - 2))

digits = load_digits()
for name, steps in [("digits", []), ("digits in 2-D", [PCA(2)])]:
    X = make_pipeline(StandardScaler(), *steps).fit_transform(digits.data)
    labels = k_means(10).fit_predict(X)
    show(name, silhouette_score(X, labels), adjusted_rand_score(digits.target, labels), digits=3)

X, moons = make_moons(300, noise=0.08, random_state=42)
labels = DBSCAN(eps=0.2, min_samples=5).fit_predict(X)
print("moons:", *labels)
print("k-means parts the moons:", adjusted_rand_score(moons, k_means(2).fit_predict(X)) > 0.5)
