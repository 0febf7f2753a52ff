"""`python -m gpu_unsup script.py`."""

from gpu_unsup.patching._running import main

if __name__ == "__main__":
    main()
