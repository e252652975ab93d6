"""ItO's weight calibration (Zhu et al., "Imitating the Oracle", Neural Networks, 2023)."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

import torch
from torch import Tensor, nn


@contextmanager
def perturbed_weights(model: nn.Module, rho: float = 0.05) -> Iterator[None]:
    """Move the weights by ρ·g/‖g‖ (Eq. 6) for a second backward pass, then put them back.

    Enter after a backward pass of the whole loss, distillation included. Its gradient g is cleared
    on entry, so the optimiser steps with the second one. Buffers are put back too, so batch norm
    counts the batch once.

    Examples:
        >>> model, inputs = nn.Linear(2, 1), torch.ones(4, 2)
        >>> model(inputs).square().mean().backward()
        >>> with perturbed_weights(model, rho=0.05):
        ...     model(inputs).square().mean().backward()
        >>> torch.optim.SGD(model.parameters(), lr=0.1).step()
    """
    gradients = {weight: weight.grad for weight in model.parameters() if weight.grad is not None}
    if not gradients:
        raise RuntimeError("There is no gradient to perturb along. Call backward() first.")
    with torch.no_grad():
        length = nn.utils.get_total_norm(gradients.values()).clamp(min=1e-12)
        shifts = torch._foreach_mul(list(gradients.values()), rho / length)
    model.zero_grad()
    with shifted(list(gradients), shifts, restoring=model.buffers()):
        yield


@contextmanager
def shifted(
    weights: Sequence[Tensor], shifts: Sequence[Tensor], restoring: Iterable[Tensor] = ()
) -> Iterator[None]:
    """Add `shifts` to `weights`. Afterwards they, and `restoring`, are as they were."""
    with torch.no_grad():
        touched = [*weights, *restoring]
        originals = [tensor.clone() for tensor in touched]
        torch._foreach_add_(list(weights), list(shifts))
    try:
        yield
    finally:
        # Copying restores exactly; subtracting the shifts would leave rounding behind.
        with torch.no_grad():
            torch._foreach_copy_(touched, originals)
