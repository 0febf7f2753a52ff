"""Neighbour searches under any metric, for any layout of rows."""
