"""The bundled layout, and baking mip's 3D filter into plain splats."""

from dataclasses import replace

import pytest
import torch

from splat.ops.table import LOG_SCALE, OPACITY_LOGIT, Table
from tests import reference
from tests.ops.measure import assert_near
from tests.ops.scenes import TENSORS, generator, make_camera, make_splats


@pytest.mark.parametrize("sh_degree", [0, 2])
@pytest.mark.parametrize("count", [0, 1, 32, 77])
def test_splats_survive_the_table(count, sh_degree):
    splats = make_splats(make_camera(), sh_degree=sh_degree)[:count]
    table = Table.from_splats(splats)
    copy = table.to_splats()
    assert table.sh_degree == sh_degree
    assert torch.equal(table.column(LOG_SCALE), splats.log_scales)
    assert torch.equal(table.column(OPACITY_LOGIT), splats.opacity_logits)
    table.core.zero_(), table.sh.zero_()
    assert all(torch.equal(getattr(copy, name), getattr(splats, name)) for name in TENSORS)


def test_a_baked_filter_draws_the_same():
    camera = make_camera()
    splats = make_splats(camera, "mip")
    variance = 0.01 * torch.rand(len(splats), generator=generator(0)) ** 2
    variance[::7], splats.opacity_logits[::11], splats.log_scales[::13] = 0, 40, -40
    baked = replace(Table.from_splats(splats), low_pass=variance).to_splats("mip")
    assert all(getattr(baked, name).isfinite().all() for name in TENSORS)
    expected = reference.render(splats, camera, filter_variance=variance)
    solid = ~expected.fragile
    assert_near("baked filter", reference.render(baked, camera).color[solid], expected.color[solid], 2e-6)


@pytest.mark.parametrize("sh_degree", [0, 3])
def test_a_light_table_decodes_in_parts_to_nearly_the_same_splats(sh_degree):
    splats = make_splats(make_camera(), sh_degree=sh_degree)
    splats.sh[:5, 1:] = 0
    light = Table.from_splats(splats).quantised()
    parts = [part.to_splats() for part in light.parts(64)]
    assert (light.sh.dtype, len(parts)) == (torch.int16, 3)
    assert torch.equal(torch.cat([part.means for part in parts]), splats.means)
    sh = torch.cat([part.sh for part in parts])
    torch.testing.assert_close(sh, splats.sh, rtol=0, atol=1 / 32767)
    assert not sh[:5, 1:].any()
