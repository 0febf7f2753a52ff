"""Faults in the kernels of the neighbour index."""

from tests.kernels.index_checks import INDEX_CHECKS, Recipe


def check(name, *recipe):
    def run(device):
        for search in Recipe(*recipe).searches(device):
            INDEX_CHECKS[name](search)

    return run


ORDER = check("list_within", "blobs", 333, 2)

BARRIERS = {
    "The chunk's rows are in place.": ORDER,
    "The keys are ready for this step of the network.": ORDER,
}
MASKED_BARRIERS = []
FAULTS = {}
