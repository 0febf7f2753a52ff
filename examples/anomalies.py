"""Find anomalies with a Gaussian mixture, and draw new rows like the normal ones."""

import numpy as np
from sklearn.datasets import make_moons

from gpu_unsup import GaussianMixture

# Two curved bands of normal readings, and 30 faults on a ring around them.
normal, _ = make_moons(20_000, noise=0.06, random_state=0)
angles = np.random.default_rng(0).uniform(0, 2 * np.pi, 30)
faults = np.column_stack([0.5 + 2.2 * np.cos(angles), 0.25 + 1.4 * np.sin(angles)])
training, held_out = normal[:15_000], normal[15_000:]

# No single Gaussian fits a band, so let BIC choose how many to use.
models = [GaussianMixture(k, random_state=0).fit(training) for k in (2, 4, 8, 16, 32)]
model = min(models, key=lambda candidate: candidate.bic(training))
print(f"BIC chose {model.n_components} components.")

# Flag whatever is less likely than all but 0.1% of the training rows.
threshold = np.quantile(model.score_samples(training), 0.001)
caught = model.score_samples(faults) < threshold
false_alarms = model.score_samples(held_out) < threshold
print(
    f"Flagged {caught.sum()} of {len(faults)} faults, and {false_alarms.mean():.2%} of normal rows."
)

synthetic, _ = model.sample(5_000)
print(f"New rows have a mean log-density of {model.score(synthetic):.2f};", end=" ")
print(f"held-out rows have {model.score(held_out):.2f}.")
