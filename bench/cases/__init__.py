"""Every case, by name. A module of cases lists them in its `CASES`."""

from bench.cases import kmeans, kmeans_gpu, startup

CASES = {case.name: case for module in (kmeans, startup, kmeans_gpu) for case in module.CASES}
