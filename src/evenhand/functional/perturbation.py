"""ItO's weight calibration (Zhu et al., "Imitating the Oracle", Neural Networks, 2023)."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import nn


@contextmanager
def perturbed_weights(model: nn.Module, rho: float = 0.05) -> Iterator[None]:
    """Move the weights by ρ·g/‖g‖ (Eq. 6) for a second backward pass, then put them back.

    Enter after a backward pass of the whole loss, distillation included. Its gradient g is cleared
    on entry, so the optimiser steps with the second one. Buffers are put back too, so batch norm
    counts the batch once.

    >>> model, inputs = nn.Linear(2, 1), torch.ones(4, 2)
    >>> model(inputs).square().mean().backward()
    >>> with perturbed_weights(model, rho=0.05):
    ...     model(inputs).square().mean().backward()
    >>> torch.optim.SGD(model.parameters(), lr=0.1).step()
    """
    weights = [weight for weight in model.parameters() if weight.grad is not None]
    if not weights:
        raise RuntimeError("There is no gradient to perturb along. Call backward() first.")
    with torch.no_grad():
        touched = [*weights, *model.buffers()]
        originals = [tensor.clone() for tensor in touched]
        gradients = [weight.grad for weight in weights if weight.grad is not None]
        length = nn.utils.get_total_norm(gradients).clamp(min=1e-12)
        torch._foreach_add_(list(weights), torch._foreach_mul(gradients, rho / length))
    model.zero_grad()
    try:
        yield
    finally:
        # Copying restores exactly; subtracting the perturbation would leave rounding behind.
        with torch.no_grad():
            torch._foreach_copy_(touched, originals)
