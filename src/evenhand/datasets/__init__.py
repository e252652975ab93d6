"""The public data sets that benchmarks use, from a folder, the user's cache or the package."""

from evenhand.datasets.catalog import DATASETS, n_classes
from evenhand.datasets.layout import Split
from evenhand.datasets.load import load_dataset

__all__ = ["DATASETS", "Split", "load_dataset", "n_classes"]
