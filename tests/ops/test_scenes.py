"""The random scenes hold the special cases that the suite relies on them for."""

import pytest
import torch

from splat.lens import LENSES
from tests import reference
from tests.ops.conformance import gradients, leaves
from tests.ops.scenes import make_camera, make_splats


@pytest.mark.parametrize("lens", LENSES, ids="-".join)
def test_special_cases_are_present(lens):
    camera = make_camera(*lens)
    splats, pose = leaves(make_splats(camera), torch.float64), camera.world_to_camera
    rendered = reference.render(splats, camera)
    rows = rendered.rows.select(gradients(rendered.alpha.sum(), [rendered.rows.opacity])[0] != 0)
    points = splats.means.detach() @ pose[:3, :3].T + pose[:3, 3]
    _, valid = reference.project(camera, points)
    share = rows.centre / torch.tensor([camera.width, camera.height])

    cases = {"a clamped colour": rows.color == 0, "opacity over the cap": rows.opacity > 0.995}
    if camera.model == "pinhole":
        cases["lit from beyond the margin"] = (share - 0.5).abs() > 0.65
        if camera.distortion != "none":
            cases["beyond the fold"] = ~valid & (points[:, 2] > 0)
    elif camera.model == "equirectangular":
        spread = rows.covariance[:, 0, 0].sqrt() / camera.width
        cases["across the seam"] = ((share[:, 0] - 0.5).abs() + spread > 0.5) & (spread < 0.05)
        cases["over a pole"] = spread > 0.2
    else:
        cases["lit from behind"] = points[rows.index, 2] < 0
        if camera.distortion == "opencv":
            cases["beyond the fold"] = ~valid
        else:
            cases["across the rear axis"] = valid & ~rendered.visible & (splats.opacity_logits > -3)
    assert not [name for name, found in cases.items() if not found.any()]
