"""Benchmarks: presets, runs through the public `Learner`, and their results."""
