"""Correcting a trained classifier's scores on a few examples that it has never seen."""

import torch
import torch.nn.functional as F
from torch import Tensor

SCALE_SPREAD = 0.5  # of the prior on log s


def fit_balance(
    scores: Tensor, targets: Tensor, groups: Tensor, spreads: Tensor
) -> tuple[Tensor, Tensor]:
    """The scale s and each class's offset b under which softmax(s·z + b) best explains `targets`.

    `groups`, classes × G, marks the classes that share each of G offsets, and `spreads` holds the
    deviations of their normal priors. Each class weighs the same, and one with no example is left
    out. The priors keep the fit finite when every example is already right.

    Examples:
        >>> scores = torch.tensor([[1.0, 3.0], [-1.0, 5.0]])  # class 1 has a head start of 4
        >>> second, spread = torch.tensor([[0.0], [1.0]]), torch.tensor([5.0])
        >>> scale, offsets = fit_balance(scores, torch.tensor([0, 1]), second, spread)
        >>> (scale * scores + offsets).argmax(dim=1)
        tensor([0, 1])
    """
    scores, groups = scores.detach().double(), groups.to(scores.device, torch.float64)
    present, targets, counts = targets.unique(return_inverse=True, return_counts=True)
    scores, weights = scores[:, present], (counts.double().mean() / counts)[targets]
    spreads = F.pad(spreads.to(scores), (1, 0), value=SCALE_SPREAD)
    standard = torch.zeros_like(spreads, requires_grad=True)  # each unknown over its spread
    optimiser = torch.optim.LBFGS([standard], max_iter=100, line_search_fn="strong_wolfe")

    def fitted() -> tuple[Tensor, Tensor]:
        values = standard * spreads
        return values[0].exp(), groups @ values[1:]

    def surprise() -> Tensor:
        optimiser.zero_grad()
        scale, offsets = fitted()
        losses = F.cross_entropy(scale * scores + offsets[present], targets, reduction="none")
        total = weights @ losses + standard.square().sum() / 2
        total.backward()
        return total.detach()

    optimiser.step(surprise)
    scale, offsets = fitted()
    return scale.detach().float(), offsets.detach().float()
