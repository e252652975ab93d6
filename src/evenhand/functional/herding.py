"""Choosing exemplars (Rebuffi et al., "iCaRL", CVPR 2017)."""

import torch
import torch.nn.functional as F
from torch import Tensor


@torch.no_grad()
def herd(features: Tensor, count: int) -> Tensor:
    """Positions of up to `count` rows of one class, each bringing their mean nearest the class's.

    Rows are normalised first. The best come first, so a prefix is the choice for a smaller count.

    Examples:
        >>> herd(torch.tensor([[1.0, 0.0], [1.0, 1.0], [0.0, 1.0]]), 1)
        tensor([1])
    """
    units = F.normalize(features.float())
    mean = units.mean(dim=0)
    chosen = torch.empty(min(count, len(units)), dtype=torch.int64, device=units.device)
    total = torch.zeros_like(mean)
    for k in range(len(chosen)):
        # For unit rows g, minimising ‖μ − (S + g)/(k + 1)‖ is maximising g·((k + 1)μ − S).
        gains = units @ ((k + 1) * mean - total)
        chosen[k] = gains.index_fill(0, chosen[:k], -torch.inf).argmax()
        total += units[chosen[k]]
    return chosen
