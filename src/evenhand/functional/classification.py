"""Losses on the labels, other than cross-entropy."""

import torch
import torch.nn.functional as F
from torch import Tensor


def margin_ranking(
    cosines: Tensor, targets: Tensor, n_old: int, margin: float = 0.5, negatives: int = 2
) -> Tensor:
    """UCIR's margin (Hou et al., CVPR 2019): keep old examples clear of the nearest new classes.

    The mean of max(0, margin − cos_y + cos_k) over each old example and its `negatives` highest
    new classes k. It is 0 for a batch without old examples.
    """
    hardest = cosines[:, n_old:].topk(min(negatives, cosines.shape[1] - n_old)).values
    hinges = (margin - cosines.gather(1, targets[:, None]) + hardest).relu()
    # A mask, since selecting the rows would give a shape that depends on the data.
    counted = (targets < n_old)[:, None].expand_as(hinges)
    return (hinges * counted).sum() / counted.sum().clamp(min=1)


def nca_loss(logits: Tensor, targets: Tensor) -> Tensor:
    """PODNet's loss as its authors released it (Douillard et al., ECCV 2020).

    With u = z − max z, the mean of −u_y + log(1 + Σ_{c≠y} exp u_c). For an example that is
    classified correctly this is cross-entropy.
    """
    shifted = logits - logits.amax(dim=1, keepdim=True)
    own = shifted.gather(1, targets[:, None]).squeeze(1)
    return (shifted.scatter(1, targets[:, None], 0.0).logsumexp(dim=1) - own).mean()


def sigmoid_distillation(
    logits: Tensor, targets: Tensor, teacher_logits: Tensor | None = None
) -> Tensor:
    """iCaRL's original loss (Rebuffi et al., CVPR 2017): one sigmoid per class.

    The teacher's sigmoids are the targets of its classes, and the one-hot label those of the rest.
    The binary cross-entropy is averaged over examples and classes.
    """
    wanted = torch.zeros_like(logits).scatter(1, targets[:, None], 1.0)
    if teacher_logits is not None:
        wanted[:, : teacher_logits.shape[1]] = teacher_logits.detach().sigmoid()
    return F.binary_cross_entropy_with_logits(logits, wanted)
