"""Real spherical harmonics, from the Legendre recurrence rather than a table of constants."""

import math

import torch


def sh_basis(directions, degree):
    """(..., (degree + 1)²) at unit directions, ordered by l, then m = −l…l, with the Condon–Shortley sign."""
    x, y, z = directions.unbind(-1)
    basis = {}
    cosine, sine = torch.ones_like(x), torch.zeros_like(x)  # the parts of (x + iy)^m
    for m in range(degree + 1):
        # P_l^m(z) / sin^m θ, which is a polynomial
        below, legendre = 0.0, (-1) ** m * math.prod(range(1, 2 * m, 2))
        for band in range(m, degree + 1):
            norm = math.sqrt((2 * band + 1) / (4 * math.pi) / math.perm(band + m, 2 * m))
            if m == 0:
                basis[band, 0] = norm * legendre * cosine
            else:
                basis[band, m] = math.sqrt(2) * norm * legendre * cosine
                basis[band, -m] = math.sqrt(2) * norm * legendre * sine
            below, legendre = legendre, ((2 * band + 1) * z * legendre - (band + m) * below) / (band - m + 1)
        cosine, sine = cosine * x - sine * y, cosine * y + sine * x
    return torch.stack([basis[key] for key in sorted(basis)], -1)


def sh_color(sh, directions):
    """Colours (N, 3) of coefficients (N, K, 3) seen along unit directions (N, 3)."""
    basis = sh_basis(directions, math.isqrt(sh.shape[1]) - 1)
    return torch.relu(0.5 + (basis[..., None] * sh).sum(1))
