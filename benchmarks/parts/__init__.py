"""The parts that `python -m benchmarks` runs by name."""
