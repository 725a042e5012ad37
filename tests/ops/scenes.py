"""Seeded cameras and splats, on the CPU. Splats are float32, so the reference sees what the kernels see."""

import math
from dataclasses import replace

import torch

from splat.camera import Camera
from splat.splats import Splats

# Strong enough to move the corners by several pixels. Every pinhole folds over, outside its frame's margin.
COEFFICIENTS = {
    ("pinhole", "opencv"): (-0.15, 0.005, 0.01, -0.008),
    ("pinhole", "thin_prism"): (0.2, -0.05, 0.01, -0.002, 0.01, -0.008, 0.006, -0.009),
    ("pinhole", "rational"): (0.3, -0.05, 0.002, 0.15, 0.02, 0.003, 0.01, -0.008),
    ("fisheye", "opencv"): (0.03, -0.006, 0.004, -0.003),
    ("fisheye", "thin_prism"): (-0.03, 0.006, -0.0004, 0.00001, 0.004, -0.003, 0.002, -0.003),
    ("equisolid", "opencv"): (0.06, -0.03, 0.004, -0.003),
    ("equisolid", "thin_prism"): (0.05, -0.01, 0.002, -0.0002, 0.004, -0.003, 0.002, -0.003),
}
# Focal lengths in image widths. The fisheyes see about 250° across, and their corners have no ray.
FOCAL = {"pinhole": 0.9, "fisheye": 0.18, "equisolid": 0.27}
TENSORS = ("means", "log_scales", "rotations", "opacity_logits", "sh")


def generator(seed):
    return torch.Generator().manual_seed(seed)


def uniform(rng, low, high, *shape):
    return low + (high - low) * torch.rand(shape, generator=rng)


def motion(twist):
    """The 4×4 rigid motion that moves points p by v + ω × p, to first order, for twist = (v, ω)."""
    spin = torch.linalg.cross(twist[3:, None].expand(3, 3), torch.eye(3).to(twist), dim=0)
    return torch.linalg.matrix_exp(
        torch.nn.functional.pad(torch.cat([spin, twist[:3, None]], 1), (0, 0, 0, 1))
    )


def moved(camera, twist):
    twist = torch.as_tensor(twist, dtype=torch.float64)
    return replace(camera, world_to_camera=motion(twist) @ camera.world_to_camera)


def make_camera(model="pinhole", distortion="none", width=53, height=39, posed=True):
    if model == "equirectangular":
        camera = Camera.equirectangular(width, height)
    else:
        focal, coefficients = FOCAL[model] * width, COEFFICIENTS.get((model, distortion), ())
        intrinsics = focal, 1.07 * focal, 0.52 * width, 0.47 * height
        camera = Camera(
            width, height, *intrinsics, model=model, distortion=distortion, coefficients=coefficients
        )
    return moved(camera, (0.3, -0.2, 0.5, 0.4, -0.7, 0.3)) if posed else camera


def camera_for(variant, width=53, height=39):
    return make_camera(variant.camera, variant.distortion, width, height)


def splats_at(camera, points, rng, primitive="3dgs", sh_degree=3, size=(0.02, 0.15), opacity=(0.05, 0.9)):
    """Anisotropic splats at camera-frame points. `size` bounds their scales, as a share of their distance."""
    count, pose = len(points), camera.world_to_camera
    log_sizes = uniform(rng, math.log(size[0]), math.log(size[1]), count, 3)
    sh = 0.25 * torch.randn(count, (sh_degree + 1) ** 2, 3, generator=rng)
    sh[:, 0] *= 6  # about one channel in six is clamped at zero
    return Splats(
        ((points.double() - pose[:3, 3]) @ pose[:3, :3]).float(),
        log_sizes + points.float().norm(dim=1, keepdim=True).log(),
        torch.randn(count, 4, generator=rng),
        uniform(rng, *opacity, count).logit(),
        sh,
        primitive,
    )


def points_around(rng, count, axis=(0, 0, 1), angles=(0, math.pi), distances=(1, 4)):
    """Points whose angle from a coordinate axis lies between `angles`, uniform in direction."""
    along = uniform(rng, math.cos(angles[1]), math.cos(angles[0]), count, 1)
    axis = torch.tensor(axis).float()
    sideways = torch.randn(count, 3, generator=rng) * (axis == 0)
    sideways *= (1 - along**2).sqrt() / sideways.norm(dim=1, keepdim=True)
    return (along * axis + sideways) * uniform(rng, *distances, count, 1)


def points_in_view(camera, rng, count):
    return points_around(rng, count, angles=(0, 0.65 if camera.model == "pinhole" else math.pi))


def join(*parts):
    return Splats(
        *(torch.cat([getattr(part, name) for part in parts]) for name in TENSORS), parts[0].primitive
    )


def make_splats(camera, primitive="3dgs", sh_degree=3, seed=0):
    """About 150 splats: most in view, and the rest wherever this kind of lens has a special case."""
    rng = generator(seed)

    def group(points, **options):
        return splats_at(camera, points, rng, primitive, sh_degree, **options)

    wide = 1 if camera.model == "pinhole" else 2
    groups = [
        group(points_in_view(camera, rng, 90), size=(0.01 * wide, 0.1 * wide)),
        group(points_in_view(camera, rng, 6), size=(0.08 * wide, 0.12 * wide), opacity=(0.995, 0.9999)),
        group(points_in_view(camera, rng, 4), opacity=(0.002, 0.008)),
        group(points_around(rng, 3, angles=(0, 0.1))),  # where a fisheye takes its series
        group(points_around(rng, 10, (0, 0, -1), (0, 0.7))),  # behind; the rear axis; the seam
    ]
    if camera.model == "pinhole":
        groups.append(group(points_around(rng, 25, angles=(0.5, 0.85)), size=(0.08, 0.25)))  # past the margin
        groups.append(group(points_around(rng, 15, angles=(0.9, 1.5))))  # past the fold
    else:
        groups += [group(points_around(rng, 6, (0, y, 0), (0.03, 0.4))) for y in (-1, 1)]  # the poles
        groups.append(group(points_around(rng, 20, (0, 0, -1), (0.3, 1.2))))  # the rim, and past the fold
    splats = join(*groups)
    return splats[torch.randperm(len(splats), generator=rng)]
