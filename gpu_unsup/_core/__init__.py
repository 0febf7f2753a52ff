"""Arrays in and out, devices, row blocks, progress and errors."""
