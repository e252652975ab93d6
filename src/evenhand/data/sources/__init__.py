"""Data as people have it, opened as a list of pictures that nothing has decoded yet."""

from evenhand.data.sources.labelled import Data, open_labelled
from evenhand.data.sources.source import Source
from evenhand.data.sources.unlabelled import Inputs, open_unlabelled

__all__ = ["Data", "Inputs", "Source", "open_labelled", "open_unlabelled"]
