"""The parameters and tags of every estimator that searches for neighbours."""

import numbers
from typing import Any

from sklearn.utils import Tags

from gpu_unsup._core import jobs, metric
from gpu_unsup._core import parameters as allow


def _is_positive(value: Any) -> bool:
    return isinstance(value, numbers.Real) and float(value) > 0


POSITIVE = allow.Allowed("a number above 0", _is_positive)
SEARCH_RULES: allow.Rules = {
    "algorithm": (allow.one_of("auto", "ball_tree", "kd_tree", "brute"),),
    "leaf_size": (allow.integer(1),),
    "metric": metric.RULE,
    "metric_params": (allow.Allowed("a dict", lambda value: isinstance(value, dict)), allow.NONE),
    "p": (POSITIVE, allow.NONE),
    "n_jobs": jobs.RULE,
}


def tagged_for(metric_name: Any, tags: Tags) -> Tags:
    tags.input_tags.pairwise = tags.input_tags.positive_only = metric_name == "precomputed"
    return tags
