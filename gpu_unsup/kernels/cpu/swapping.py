"""The CPU body of `make_swaps`."""

import numpy as np

from gpu_unsup._core.device import Device
from gpu_unsup.kernels.cpu.compiling import frozen, helper, kernel
from gpu_unsup.kernels.swaps import LEAST_IMPROVEMENT, Assignment


@helper
def _enter(line: np.ndarray, slot: int, assignment: Assignment, unsure: np.ndarray) -> None:
    nearest, second, to_nearest, to_second, _, _ = assignment
    for row in range(line.shape[0]):
        distance = line[row]
        if nearest[row] == slot or second[row] == slot:
            unsure[row] |= distance > to_second[row]
        elif distance >= to_second[row]:
            continue
        if nearest[row] == slot:
            nearest[row], to_nearest[row] = second[row], to_second[row]
        second[row], to_second[row] = slot, distance
        if distance < to_nearest[row]:
            second[row], to_second[row] = nearest[row], to_nearest[row]
            nearest[row], to_nearest[row] = slot, distance


@kernel
def _make_swaps(
    lines: np.ndarray,
    assignment: Assignment,
    margin: float,
    paid: np.ndarray,
    slots: np.ndarray,
    unsure: np.ndarray,
) -> None:
    nearest, _, to_nearest, to_second, weights, k = assignment
    for candidate in range(lines.shape[0]):
        line, gained = lines[candidate], 0.0
        for slot in range(k):
            paid[slot] = 0
        for row in range(line.shape[0]):
            near = to_nearest[row]
            kept = min(line[row], near)
            gained += weights[row] * (near - kept)
            paid[np.uint32(nearest[row])] += weights[row] * (min(line[row], to_second[row]) - kept)
        best = 0
        for slot in range(k):
            best = slot if paid[slot] < paid[best] else best
        if gained - paid[best] > margin:
            slots[candidate] = best
            _enter(line, best, assignment, unsure)


def make_swaps(
    lines: np.ndarray, assignment: Assignment, loss: float, device: Device
) -> tuple[np.ndarray, np.ndarray]:
    slots, unsure = np.full(len(lines), -1, np.int32), np.zeros(lines.shape[1], bool)
    paid = np.empty(assignment.n_slots)
    _make_swaps(frozen(lines), assignment, LEAST_IMPROVEMENT * loss, paid, slots, unsure)
    return slots, unsure
