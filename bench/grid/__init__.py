"""What makes a case of one line in `bench/cases/grid.py`."""
