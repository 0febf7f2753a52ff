"""The CUDA body of `sorted_lists`: the library's stable sorts, from the last key to the first."""

from gpu_unsup._core.device import Device
from gpu_unsup.kernels.lists import Lists, line_of_each_entry


def sorted_lists(lists: Lists, device: Device) -> Lists:
    xp = device.xp
    order = xp.argsort(lists.indices)
    for key in lists.distances, line_of_each_entry(lists.offsets, device):
        order = xp.take(order, xp.argsort(xp.take(key, order)))
    return Lists(xp.take(lists.distances, order), xp.take(lists.indices, order), lists.offsets)
