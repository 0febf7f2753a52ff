"""Benchmarks beside other libraries. docs/benchmarks.md has the method and the commands."""
