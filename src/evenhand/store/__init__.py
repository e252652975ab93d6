"""A model on disk. `folder` and `manifest` do not import torch."""
