"""Sends a function of its own to other processes, and gets models back."""

import joblib
import numpy as np
from sklearn.preprocessing import StandardScaler


def fitted(seed):
    return StandardScaler().fit(np.random.default_rng(seed).normal(size=(20, 2)))


models = joblib.Parallel(n_jobs=2)(joblib.delayed(fitted)(seed) for seed in (0, 1))
print(*(f"{type(model) is StandardScaler} {model.mean_.sum():.6f}" for model in models))
