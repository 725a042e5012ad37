"""The sRGB curve, and the two optional rules of the optimiser."""

import torch
from scipy.spatial.transform import Rotation

C0 = 0.28209479177387814
A = 1 / 255
B = (0.5 + A**2) ** 0.5


def to_srgb(linear):
    return torch.where(
        linear > 0.0031308, 1.055 * linear.clamp(min=1e-3) ** (1 / 2.4) - 0.055, 12.92 * linear
    )


def to_linear(encoded):
    return torch.where(encoded > 0.04045, ((encoded + 0.055) / 1.055) ** 2.4, encoded / 12.92)


def srgb_slope(linear):
    linear = linear.detach().requires_grad_()
    return torch.autograd.grad(to_srgb(linear).sum(), linear)[0]


def scale_agnostic(splats, cameras, gradients):
    """What the means' first and second moments are fed, from each camera's (N, 3) gradient."""
    rotations = torch.from_numpy(Rotation.from_quat(splats.rotations, scalar_first=True).as_matrix())
    scales, opacities = splats.log_scales.double().exp(), splats.opacity_logits.double().sigmoid()
    reach = (2 * (255 * opacities).clamp(min=1).log()).sqrt()[:, None]
    first = reach * (rotations @ torch.diag_embed(scales) @ rotations.mT @ sum(gradients)[..., None])[..., 0]
    r, second = reach * scales.amax(1, keepdim=True), 0
    for camera, gradient in zip(cameras, gradients, strict=True):
        d = (splats.means - camera.center).norm(dim=1, keepdim=True)
        second = second + 0.6 * r / (torch.maximum(d, r) + (d**2 - r**2).clamp(min=0).sqrt()) * gradient
    return first, second


def trusted_colors(sh, opacities, steps, tau):
    """(N, K, 3) coefficients after Adam's `steps`, of the same shape, are held to the trust region."""
    color, opacities = C0 * sh[:, :1] + 0.5, opacities[:, None, None]
    at_zero, slope = 2 * B / C0 * (A - B), B / (C0 * A)
    x = torch.where(color > 0, 2 * B / C0 * ((color.clamp(min=0) + A**2).sqrt() - B), at_zero + slope * color)
    limit = C0 * (2 * tau / opacities).sqrt()
    x = x - steps[:, :1].clamp(-limit, limit)
    moved = torch.where(x > at_zero, (x * C0 / (2 * B) + B) ** 2 - A**2, (x - at_zero) / slope)
    limit = C0 * (4 * tau * color.clamp(min=A**2) / opacities).sqrt()
    return torch.cat([(moved - 0.5) / C0, sh[:, 1:] - steps[:, 1:].clamp(-limit, limit)], 1)
