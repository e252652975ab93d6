"""Ridge regression from sums alone, so that no example needs to be kept."""

import torch
from torch import Tensor


def ridge_weights(
    gram: Tensor, cross: Tensor, count: int, energy: float, lam: float | None = None
) -> Tensor:
    """W = (G + λI)⁻¹Q, for G = Σ h·hᵀ and Q = Σ h·yᵀ over `count` examples with Σ‖y‖² = `energy`.

    Without `lam`, λ is the one with the least generalised cross-validation error (Golub, Heath and
    Wahba, 1979), from 10⁻³ to 10² times G's mean eigenvalue.

    Examples:
        >>> ridge_weights(torch.tensor([[3.0]]), torch.tensor([[2.0]]), count=3, energy=3, lam=1)
        tensor([[0.5000]])
    """
    if lam is not None:
        return torch.linalg.solve(gram + lam * torch.eye(len(gram)).to(gram), cross)
    values, vectors = torch.linalg.eigh(gram)
    values, rotated = values.clamp(min=0), vectors.T @ cross
    candidates = values.mean().clamp(min=1e-12) * torch.logspace(-3, 2, 21).to(gram)[:, None]
    inverses = 1 / (values + candidates)
    explained = (rotated.square().sum(dim=1) * inverses * (2 - values * inverses)).sum(dim=1)
    errors = (energy - explained) / (count - (values * inverses).sum(dim=1)).square()
    return vectors @ (inverses[errors.argmin(), :, None] * rotated)
