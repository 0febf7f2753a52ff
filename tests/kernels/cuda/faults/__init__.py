"""Faults to plant in the CUDA sources. Each module has three tables:

- `BARRIERS`: from a barrier's comment to a check, of a device, that fails without the barrier.
- `MASKED_BARRIERS`: the comments of barriers whose removal the emulator cannot show.
- `FAULTS`: from a name to the text to replace, its replacement, and a check that then fails.
"""
