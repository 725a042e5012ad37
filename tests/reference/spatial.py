"""KNN, the hash encoding and volume sampling, by brute force."""

import itertools
import math

import torch

CORNERS = list(itertools.product((0, 1), repeat=3))


def knn(query, points, k):
    """Squared distances and indices for (Q, D) and (P, D), with 0 and -1 where no finite point is left."""
    differences = query.double()[:, None] - points.double()
    finite = differences.isfinite().all(2)
    distances = differences.where(finite[..., None], 0).square().sum(2).where(finite, math.inf)
    distances, indices = torch.nn.functional.pad(distances, (0, k), value=math.inf).sort(dim=1, stable=True)
    found = distances[:, :k].isfinite()
    return distances[:, :k].where(found, 0), indices[:, :k].where(found, -1)


def grid_levels(levels, log2_size, base_resolution, max_resolution):
    """Each level's scale, resolution and number of entries."""
    growth = math.exp(math.log(max_resolution / base_resolution) / max(levels - 1, 1))
    for level in range(levels):
        scale = round(base_resolution * growth**level - 1, 9)
        resolution = math.ceil(scale) + 1
        yield scale, resolution, min(2**log2_size, 8 * math.ceil(resolution**3 / 8))


def hash_grid(table, xyz, levels=16, log2_size=19, base_resolution=16, max_resolution=2048):
    """The encoding of (N, 3) points, in the precision of its arguments."""
    shapes = list(grid_levels(levels, log2_size, base_resolution, max_resolution))
    parts, encoding = table.split([size for _, _, size in shapes]), []
    for (scale, resolution, size), part in zip(shapes, parts, strict=True):
        position = xyz * scale + 0.5
        cell = position.floor()
        # Axes 1, 2 and 3 hold the two corners along x, y and z.
        x, y, z = (cell.long()[:, :, None] + torch.arange(2, device=xyz.device)).unbind(1)
        u, v, w = torch.stack([1 - (position - cell), position - cell], 2).unbind(1)
        x, y, z = x[:, :, None, None], y[:, None, :, None], z[:, None, None, :]
        if resolution**3 <= size:
            index = x + resolution * y + resolution**2 * z
        else:
            index = (x ^ 2654435761 * y ^ 805459861 * z) & 0xFFFFFFFF
        weights = u[:, :, None, None] * v[:, None, :, None] * w[:, None, None, :]
        encoding.append((weights[..., None] * part[index % size]).sum((1, 2, 3)))
    return torch.cat(encoding, 1)


def sample_volume(voxels, xyz, origin=(0, 0, 0), voxel_size=1.0):
    """(N, C) trilinear samples of dense (C, Z, Y, X) voxels, and 0 outside their box."""
    position = (xyz.double() - torch.tensor(origin, dtype=torch.float64)) / voxel_size
    inside = ((position >= 0) & (position <= torch.tensor(voxels.shape[:0:-1]) - 1)).all(1, keepdim=True)
    position = position.where(inside, 0)
    padded, samples = torch.nn.functional.pad(voxels.double(), (0, 1) * 3), 0
    for corner in torch.tensor(CORNERS):
        x, y, z = (position.floor().long() + corner).unbind(1)
        weight = torch.where(corner == 1, position.frac(), 1 - position.frac()).prod(1, keepdim=True)
        samples = samples + weight * padded[:, z, y, x].T
    return samples * inside
