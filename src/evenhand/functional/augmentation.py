"""Random changes to a whole batch of uint8 images, N×H×W×C, on the device that holds it."""

import torch
import torch.nn.functional as F
from torch import Tensor


def random_crop(pixels: Tensor) -> Tensor:
    """Pad with black by an eighth of the height (4 pixels at 32), and crop back at random."""
    count, height, width, _ = pixels.shape
    padding, device = height // 8, pixels.device
    padded = F.pad(pixels, (0, 0, padding, padding, padding, padding))
    windows = padded.unfold(1, height, 1).unfold(2, width, 1).permute(0, 1, 2, 4, 5, 3)
    top, left = torch.randint(2 * padding + 1, (2, count), device=device)
    return windows[torch.arange(count, device=device), top, left].contiguous()


def random_flip(pixels: Tensor) -> Tensor:
    """Mirror each image with probability ½."""
    return torch.where(_per_image(pixels) < 0.5, pixels.flip(2), pixels)


def random_brightness(pixels: Tensor) -> Tensor:
    """Multiply each image by a factor within 63/255 of one."""
    factors = 1 + (2 * _per_image(pixels) - 1) * 63 / 255
    return (pixels * factors).round_().clamp_(0, 255).to(torch.uint8)


def _per_image(pixels: Tensor) -> Tensor:
    return torch.rand(len(pixels), 1, 1, 1, device=pixels.device)


AUGMENTATIONS = {"crop": random_crop, "flip": random_flip, "brightness": random_brightness}
