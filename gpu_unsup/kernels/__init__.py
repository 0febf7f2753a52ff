"""Primitives: one contract each in this folder, with bodies in `cpu` and `cuda`.

These hold for every primitive:

- Arrays are C-contiguous and on the device of the rows. Inputs are never written to.
- Centres are float64 whatever the rows' dtype, and labels are int32.
- The same input gives the same bits on one device, at any thread count.
- The host does not wait for the device, unless the contract says so.
- Temporaries stay within `working_memory`, beyond a few numbers per row and copies of the centres.
"""
