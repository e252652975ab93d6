"""Data as people have it, opened as a list of pictures that nothing has decoded yet.

There are four sources: `folder`, `table`, `dataset` and `arrays`. Each states its rules at the top
of its file and gives a `Source`. To add one, write its file and give it a line in `opening`.
"""

from evenhand.sources.files import pictures_in
from evenhand.sources.folder import folder_names, write_class_name
from evenhand.sources.opening import Data, Inputs, list_images, open_labelled, open_unlabelled
from evenhand.sources.source import Listed, Picture, Selection, Source

__all__ = [
    "Data",
    "Inputs",
    "Listed",
    "Picture",
    "Selection",
    "Source",
    "folder_names",
    "list_images",
    "open_labelled",
    "open_unlabelled",
    "pictures_in",
    "write_class_name",
]
