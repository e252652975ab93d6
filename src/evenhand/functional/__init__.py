"""Plain functions for any PyTorch training loop, on any kind of data. They need only torch.

Throughout, classes are numbered in order of arrival, so the `n_old` old ones come first, and
`counts` holds the number of training examples of each class, exemplars included.
"""

from evenhand.functional.calibration import (
    additive_margins,
    calibrated_cross_entropy,
    log_prior,
    multiplicative_scales,
)
from evenhand.functional.classification import (
    margin_ranking,
    nca_loss,
    sigmoid_distillation,
)
from evenhand.functional.distillation import (
    distillation,
    feature_distillation,
    pooled_distillation,
)
from evenhand.functional.herding import herd
from evenhand.functional.perturbation import perturbed_weights

__all__ = [
    "additive_margins",
    "calibrated_cross_entropy",
    "distillation",
    "feature_distillation",
    "herd",
    "log_prior",
    "margin_ranking",
    "multiplicative_scales",
    "nca_loss",
    "perturbed_weights",
    "pooled_distillation",
    "sigmoid_distillation",
]
