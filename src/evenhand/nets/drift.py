"""DDE's correction for the direction in which a task's features drift (Hu et al., CVPR 2021)."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from evenhand.nets.heads import Head


class Drift(nn.Module):
    """Gives α·[(1 − β)·b(h′) + β·b(h)], to subtract from the logits.

    h and h′ are this task's and the previous one's `directions`, and b(h) is the part of the logits
    that the features' projection on h explains: σ·cos(f, h)·cos(w, h) on a cosine head.
    """

    directions: Tensor

    def __init__(self, width: int, alpha: float = 0.0, beta: float = 0.0) -> None:
        super().__init__()
        self.alpha, self.beta = nn.Parameter(torch.tensor(alpha)), nn.Parameter(torch.tensor(beta))
        self.register_buffer("directions", torch.zeros(2, width))

    def forward(self, features: Tensor, head: Head) -> Tensor:
        earlier, latest = (_explained(features, h, head) for h in F.normalize(self.directions))
        return self.alpha * earlier.lerp(latest, self.beta)


def _explained(features: Tensor, direction: Tensor, head: Head) -> Tensor:
    along = features.norm(dim=1, keepdim=True) * direction
    return (F.normalize(features) @ direction)[:, None] * (head(along) - head(0 * along))
