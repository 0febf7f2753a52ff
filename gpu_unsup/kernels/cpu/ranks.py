"""The CPU body of `ranks_in_lines`."""

import numpy as np

from gpu_unsup._core.device import Device
from gpu_unsup._core.pool import for_each, split_rows
from gpu_unsup.kernels.cpu.compiling import frozen, kernel
from gpu_unsup.kernels.cpu.vectors import item


@kernel
def _count(values: np.ndarray, columns: np.ndarray, ranks: np.ndarray) -> None:
    for i in range(values.shape[0]):
        line = values[i]
        for j in range(columns.shape[1]):
            column, rank = columns[i, j], 0
            chosen = line[column]
            for at in range(column):
                rank += item(line, at) <= chosen
            for at in range(column, line.shape[0]):
                rank += item(line, at) < chosen
            ranks[i, j] = rank


def ranks_in_lines(values: np.ndarray, columns: np.ndarray, device: Device) -> np.ndarray:
    values, columns, ranks = frozen(values), frozen(columns), np.empty(columns.shape, np.int64)
    spans = split_rows(len(values), values.shape[1] * columns.shape[1] / 4)
    for_each(lambda i, j: _count(values[i:j], columns[i:j], ranks[i:j]), spans)
    return ranks
