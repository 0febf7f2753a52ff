"""Sends a class of its own, and estimators, to other processes."""

import multiprocessing

import joblib
import numpy as np
from sklearn.preprocessing import StandardScaler


class Scaler(StandardScaler):
    def total(self):
        return self.mean_.sum()


def fitted(seed):
    return Scaler().fit(np.random.default_rng(seed).normal(size=(20, 2)))


if __name__ == "__main__":
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        models = pool.map(fitted, [0])
    models += joblib.Parallel(n_jobs=2)([joblib.delayed(fitted)(1)])
    print(*(f"{isinstance(model, Scaler)} {model.total():.6f}" for model in models))
