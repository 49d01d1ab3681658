"""Benchmarks of accuracy and speed. Each runs as `python -m bench.NAME`."""
