"""Random splats, and ways to compare two clouds."""

from dataclasses import replace

import torch
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from splat.splats import Splats

FIELDS = ("means", "log_scales", "rotations", "opacity_logits", "sh")
SUFFIXES = (".ply", ".compressed.ply", ".spz", ".splat")


def random_splats(count, degree, primitive="3dgs"):
    """Of sizes and colours that every format can hold."""
    generator = torch.Generator().manual_seed(0)
    shapes = [(3,), (3,), (4,), (), ((degree + 1) ** 2, 3)]
    means, scales, rotations, logits, sh = (torch.randn(count, *s, generator=generator) for s in shapes)
    return Splats(means, scales.tanh() - 3, rotations, logits, 0.9 * sh.tanh(), primitive)


def scaled(splats, factor):
    log_scales = splats.log_scales + torch.tensor(factor).log()
    return replace(splats, means=splats.means * factor, log_scales=log_scales)


def assert_equal(first, second):
    assert first.primitive == second.primitive
    for name in FIELDS:
        assert torch.equal(getattr(first, name), getattr(second, name)), name


def covariances(splats):
    turns = torch.from_numpy(Rotation.from_quat(splats.rotations.roll(-1, 1)).as_matrix())
    axes = turns * splats.log_scales.double().exp()[:, None]
    return axes @ axes.mT


def in_order_of(wanted, found):
    nearest = torch.from_numpy(KDTree(found.means).query(wanted.means)[1])
    assert len(nearest.unique()) == len(found) == len(wanted)
    return found[nearest]


def assert_alike(found, wanted, position=1e-5, shape=1e-4, opacity=1e-5, color=1e-5):
    """As Gaussians, however their quaternions are signed or scaled. `shape` is relative."""
    torch.testing.assert_close(found.means, wanted.means, atol=position, rtol=0)
    torch.testing.assert_close(found.sh, wanted.sh, atol=color, rtol=0)
    opacities = (splats.opacity_logits.sigmoid() for splats in (found, wanted))
    torch.testing.assert_close(*opacities, atol=opacity, rtol=0)
    errors = (covariances(found) - covariances(wanted)).norm(dim=(1, 2))
    assert (errors <= shape * covariances(wanted).norm(dim=(1, 2)) + 1e-20).all()
