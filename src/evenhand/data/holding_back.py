"""Setting images aside, so that every later update can be judged on the old classes."""

import torch

from evenhand.data.examples import Examples

# However many are asked for, a small class keeps most of its images for training.
ONE_IN = 5


def hold_back(data: Examples, held: Examples, per_class: int) -> tuple[Examples, Examples]:
    """Split `data` into training images and those that top `held` up to `per_class` of a class.

    Copies of an image count once and are all withheld, so none of them is ever trained on.
    """
    chosen = []
    for label, examples in data.by_class():
        distinct = list({id_: row for row, id_ in enumerate(examples.ids.tolist())}.values())
        wanted = min(per_class - int((held.labels == label).sum()), len(distinct) // ONE_IN)
        if wanted > 0:
            chosen.append(examples[torch.tensor(distinct)[torch.randperm(len(distinct))[:wanted]]])
    withheld = Examples.join(chosen)
    return data.without(withheld), withheld
