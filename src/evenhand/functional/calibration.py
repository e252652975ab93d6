"""Changes to the logits, in training only, that offset the shortage of old examples.

NeCa: Zhang and Zhang, "NeCa: Network Calibration for Class Incremental Learning".
ItO: Zhu, Cheng, Zhang and Liu, "Imitating the Oracle", Neural Networks, 2023.
"""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

Counts = Tensor | Sequence[float]


def log_prior(counts: Counts) -> Tensor:
    """log p(c), where p(c) is class c's share of the training examples (NeCa, Eq. 3).

    Examples:
        >>> log_prior([1, 3]).exp()
        tensor([0.2500, 0.7500])
    """
    sizes = _sizes(counts)
    return (sizes / sizes.sum()).log()


def calibrated_cross_entropy(
    logits: Tensor, targets: Tensor, counts: Counts, mu: float = 1.0
) -> Tensor:
    """NeCa's loss, CE(z + μ·log p, y) (Eq. 8). Predict from the raw logits.

    A class with a count of zero drops out of the softmax, and must not be among the targets.

    Examples:
        >>> calibrated_cross_entropy(torch.zeros(1, 2), torch.tensor([0]), [1, 3])  # log 4
        tensor(1.3863)
    """
    if len(counts) != logits.shape[-1]:
        raise ValueError(f"There are {logits.shape[-1]} logits but {len(counts)} counts.")
    if mu == 0:  # 0·log 0 would be undefined
        return F.cross_entropy(logits, targets)
    return F.cross_entropy(logits + mu * log_prior(counts).to(logits.device), targets)


def additive_margins(counts: Counts, n_old: int, lam: float = 0.2) -> Tensor:
    """ItO's margins β, to subtract from the logits before the classification loss (Eq. 2).

    β_c = log[(|M| + λ·|D|) / m_c] for an old class of m_c exemplars, and 0 for a new class.
    The paper prints a minus sign before the logarithm, but its text and code have β_c > 0.

    Examples:
        >>> additive_margins([10, 10, 400], n_old=2)  # log[(20 + 80) / 10]
        tensor([2.3026, 2.3026, 0.0000])
    """
    old, new = _split(counts, n_old)
    return torch.cat([((old.sum() + lam * new.sum()) / old).log(), torch.zeros_like(new)])


def multiplicative_scales(counts: Counts, n_old: int, exponent: float = 1.0) -> Tensor:
    """ItO's factors α, to multiply the logits by before the classification loss (Eq. 3).

    α_c = (m_c / n)^exponent for an old class, where n is the mean size of a new one, else 1.

    Examples:
        >>> multiplicative_scales([10, 100, 300], n_old=1)
        tensor([0.0500, 1.0000, 1.0000])
    """
    old, new = _split(counts, n_old)
    if not len(new):
        return torch.ones_like(old)
    return torch.cat([(old / new.mean()) ** exponent, torch.ones_like(new)])


def effective_weights(counts: Counts, beta: float) -> Tensor:
    """FOSTER's class weights ω_c ∝ (1 − β)/(1 − β^n_c), with a mean of one.

    Examples:
        >>> effective_weights([1, 2], beta=0.5)
        tensor([1.2000, 0.8000])
    """
    weights = (1 - beta) / (1 - beta ** _sizes(counts))
    return weights / weights.mean()


def _sizes(counts: Counts) -> Tensor:
    sizes = torch.as_tensor(counts)
    return sizes if sizes.dtype == torch.float64 else sizes.float()


def _split(counts: Counts, n_old: int) -> tuple[Tensor, Tensor]:
    if not 0 <= n_old <= len(counts):
        raise ValueError(f"n_old is {n_old}, but there are {len(counts)} counts.")
    sizes = _sizes(counts)
    return sizes[:n_old], sizes[n_old:]
