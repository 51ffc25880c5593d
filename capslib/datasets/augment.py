"""Augments a whole batch at once, on the device that holds it."""

import torch
from torch import Tensor
from torch.nn.functional import pad


def augment(images: Tensor, shift: int = 0, flip: bool = False) -> Tensor:
    """Move each picture of [B, C, H, W] by up to `shift` pixels, and `flip` about half of them."""
    (batch, channels, height, width), device = images.shape, images.device
    if flip:
        flipped = torch.rand(batch, 1, 1, 1, device=device) < 0.5
        images = torch.where(flipped, images.flip(3), images)
    if shift:
        top, left = torch.randint(2 * shift + 1, (2, batch, 1, 1, 1), device=device)
        rows = top + torch.arange(height, device=device)[:, None]  # [B, 1, H, 1]
        columns = left + torch.arange(width, device=device)  # [B, 1, 1, W]
        images = pad(images, (shift,) * 4)
        images = images.gather(2, rows.expand(-1, channels, -1, width + 2 * shift))
        images = images.gather(3, columns.expand(-1, channels, height, -1))
    return images
