import math

import numpy as np
import torch
from scipy.special import sph_harm_y

from tests.reference.sh import sh_basis


def sphere():
    """A quadrature that is exact for products of two degree-4 harmonics: θ, φ, directions and weights."""
    z, weights = np.polynomial.legendre.leggauss(5)
    theta, phi = (grid.ravel() for grid in np.meshgrid(np.arccos(z), (np.arange(9) + 0.3) * math.tau / 9))
    directions = np.stack([np.sin(theta) * np.cos(phi), np.sin(theta) * np.sin(phi), np.cos(theta)], 1)
    return theta, phi, torch.from_numpy(directions), np.tile(weights, 9) * math.tau / 9


def test_basis_is_orthonormal():
    _, _, directions, weights = sphere()
    basis = sh_basis(directions, 4).numpy()
    np.testing.assert_allclose(basis.T * weights @ basis, np.eye(25), atol=1e-12)


def test_basis_matches_scipy():
    theta, phi, directions, _ = sphere()
    basis = sh_basis(directions, 4).numpy()
    for band in range(5):
        for m in range(-band, band + 1):
            harmonic = sph_harm_y(band, abs(m), theta, phi) * (math.sqrt(2) if m else 1)
            expected = harmonic.imag if m < 0 else harmonic.real
            np.testing.assert_allclose(basis[:, band * band + band + m], expected, atol=1e-12)


def test_first_band_has_the_signs_of_3dgs_files():
    _, _, directions, _ = sphere()
    x, y, z = directions.T
    torch.testing.assert_close(sh_basis(directions, 1)[:, 1:], 0.48860251 * torch.stack([-y, z, -x], 1))
