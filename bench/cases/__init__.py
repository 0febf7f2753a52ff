"""Every case, by name. A module of cases lists them in its `CASES`."""

from bench.cases import kmeans, kmeans_gpu, mixture, mixture_gpu, startup

_MODULES = (kmeans, mixture, startup, kmeans_gpu, mixture_gpu)
CASES = {case.name: case for module in _MODULES for case in module.CASES}
