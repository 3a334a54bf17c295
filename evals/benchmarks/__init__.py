"""The built-in benchmarks. Each folder is an ordinary task; the catalog says where its rows come from."""

from burnish.evals.benchmarks.benchmark import Benchmark
from burnish.evals.benchmarks.catalog import BENCHMARKS, find

__all__ = ["BENCHMARKS", "Benchmark", "find"]
