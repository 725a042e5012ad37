"""Tile lists hold every tile in which a splat lights a pixel, front to back."""

import pytest
import torch

from splat.arithmetic import ceil_div
from splat.ops.bin import bin_rows
from splat.ops.cameras import Views
from splat.ops.project import project
from splat.ops.table import Table
from tests.ops.pipeline import queued, visible_splats
from tests.ops.scenes import (
    camera_for,
    generator,
    make_camera,
    make_splats,
    points_around,
    splats_at,
    uniform,
)
from tests.ops.variants import EXTREMES, PLAIN, each
from tests.reference.lenses import pixel_offset, unproject
from tests.reference.primitives import reach_squared, visible_rows


def lit_tiles(splats, camera, tile, radius, trim):
    """tile · N + splat, wherever the reference's footprint holds a pixel within `radius` of its centre."""
    rows, size = visible_rows(splats, camera, None), torch.tensor([camera.width, camera.height])
    across, down = (torch.arange(min(2 * radius + 1, side)) for side in size.tolist())
    corners = (rows.centre.long() - radius).clamp(0 * size, size - torch.tensor([len(across), len(down)]))
    pixels = corners[:, None] + torch.cartesian_prod(across, down)
    offsets = pixel_offset(camera, pixels + 0.5, rows.centre[:, None])
    power = (offsets @ rows.covariance.inverse() * offsets).sum(-1)
    row, pixel = (power < reach_squared(rows.opacity / 2**trim)[:, None] - 0.01).nonzero().T
    column, line = (pixels[row, pixel] // torch.tensor(tile)).T
    return ((line * ceil_div(camera.width, tile[0]) + column) * len(splats) + rows.index[row]).unique()


def assert_lists_conform(backend, variant, splats, camera, radius, trim=0):
    workspace, table = backend.workspace(), Table.from_splats(splats.to(backend.device))
    projection = project(workspace, variant, table, Views.upload([camera], backend.device))
    rows = projection.rows[0]
    binned = bin_rows(workspace, variant, rows, camera.width, camera.height, trim)
    ranges, lists = binned.ranges.cpu().long(), binned.lists.cpu().long()

    lengths = ranges[:, 1] - ranges[:, 0]
    if backend.target.kind == "cuda":
        order = queued(binned.queue["tile_queue_sizes"], binned.queue["tile_queue"]).long()
        assert torch.equal(order.sort().values, torch.arange(len(ranges)))
        assert (
            lengths[order] <= 2 * lengths[order].cummin(0).values
        ).all()  # longest first, within an octave
    assert torch.equal(ranges[lengths > 0, 1], lengths.cumsum(0)[lengths > 0])
    tiles, lists = torch.repeat_interleave(lengths), lists[: lengths.sum()]
    depth_step, row_step = rows.values.cpu()[lists, 6].diff(), lists.diff()
    assert ((tiles.diff() > 0) | (depth_step > 0) | ((depth_step == 0) & (row_step > 0))).all()

    listed = tiles * len(splats) + visible_splats(projection)[0].nonzero()[lists, 0]
    lit = lit_tiles(splats, camera, backend.target.tile, radius, trim)
    assert torch.isin(lit, listed).all()
    assert len(lit) <= len(listed) <= rows.pairs
    assert (len(listed) if trim else rows.pairs) < 2 * len(lit)
    return tiles, lists


@each(EXTREMES, core=True)
@pytest.mark.parametrize("size", [(131, 70), (64, 32), (33, 17)], ids=str)
def test_splats_of_all_sizes(backend, variant, size):
    camera = camera_for(variant, *size)
    assert_lists_conform(
        backend, variant, make_splats(camera, variant.primitive, variant.sh_degree), camera, 131
    )


def test_trimming_drops_only_the_faint_rims(backend):
    camera = camera_for(PLAIN, 131, 70)
    splats = make_splats(camera, PLAIN.primitive, PLAIN.sh_degree)
    whole, trimmed = (len(assert_lists_conform(backend, PLAIN, splats, camera, 131, t)[1]) for t in (0, 3))
    assert trimmed < 0.9 * whole


@pytest.mark.core
def test_several_blocks_with_equal_depths(backend, set_threads):
    set_threads(3)
    camera, rng = make_camera(distortion=PLAIN.distortion, width=301, height=299, posed=False), generator(0)
    depths = uniform(rng, -4, 8, 500).exp()[torch.randint(500, (9000, 1), generator=rng)]
    points = torch.cat([uniform(rng, -0.5, 0.5, 9000, 2) * depths, depths], 1)
    _, lists = assert_lists_conform(
        backend, PLAIN, splats_at(camera, points, rng, size=(0.001, 0.004)), camera, 6
    )
    assert lists.max() > 2 * 4096


@pytest.mark.core
@pytest.mark.parametrize("lines", [256, 300])
def test_as_many_tiles_as_two_bytes_can_number_and_more(backend, lines):
    (tile_width, tile_height), rng = backend.target.tile, generator(0)
    camera = camera_for(PLAIN, 256 * tile_width, lines * tile_height)
    corner = unproject(camera, torch.tensor([[camera.width - 3.0, camera.height - 3.0]]).double())[0]
    points = torch.cat([points_around(rng, 600, angles=(0, 0.8)), corner])
    tiles, _ = assert_lists_conform(
        backend, PLAIN, splats_at(camera, points, rng, size=(1e-4, 4e-4)), camera, 20
    )
    assert tiles.max() == 256 * lines - 1


@pytest.mark.core
@pytest.mark.only("cpu")
def test_a_bound_that_is_too_low_only_cuts_the_lists_short(backend):
    camera, workspace = camera_for(PLAIN, 131, 70), backend.workspace()
    table = Table.from_splats(make_splats(camera, PLAIN.primitive, PLAIN.sh_degree))
    (rows,) = project(workspace, PLAIN, table, Views.upload([camera], backend.device)).rows
    whole = bin_rows(workspace, PLAIN, rows, camera.width, camera.height)
    bound = int(whole.ranges[len(whole.ranges) // 2, 1])
    cut = bin_rows(backend.workspace(), PLAIN, rows._replace(pairs=bound), camera.width, camera.height)
    assert torch.equal(cut.ranges, whole.ranges.clamp(max=bound))
    assert torch.equal(cut.lists, whole.lists[:bound])
