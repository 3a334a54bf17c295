"""Rows, splits, metrics, the evaluator, statistics and benchmarks."""
