"""A CPU training step gives the same bits on every run, however its work is shared out."""

from contextlib import nullcontext

import pytest
import torch

from splat.backend import CpuBackend, openmp
from splat.ops.blend import Planes, blend_backward, draw
from splat.ops.cameras import Views
from splat.ops.loss import compare
from splat.ops.population import perturb
from splat.ops.project import project
from splat.ops.step import Moments, Rates, Settings, step
from splat.ops.table import Table
from tests.ops.scenes import camera_for, generator, points_in_view, splats_at
from tests.ops.variants import CORE, each


def train(backend, variant):
    """Two steps, large enough that every kernel splits its work three ways. Returns all that they made."""
    camera, rng = camera_for(variant, 171, 133), generator(0)
    points = points_in_view(camera, rng, 12000)
    table = Table.from_splats(
        splats_at(camera, points, rng, variant.primitive, variant.sh_degree, (0.003, 0.03), (0.01, 0.5))
    )
    photo = torch.randint(256, (3, 133, 171), generator=rng, dtype=torch.uint8)
    scores = table.core.new_zeros(table.bundles, 3, 32)
    workspace, view, moments = (
        backend.workspace(),
        Views.upload([camera], backend.device),
        Moments.zeros(table),
    )
    for key in range(2):
        projection = project(workspace, variant, table, view)
        canvas = draw(workspace, variant, projection.rows[0], view)
        loss = compare(workspace, canvas.planes.color, photo, None, 0.8, 0.2)
        row_gradients = workspace.empty("row_gradients", *projection.row_counts, variant.gradient_floats)
        blend_backward(
            workspace, canvas, Planes(loss.gradient, *canvas.planes[1:]), loss.error_map, row_gradients
        )
        twists = step(
            workspace, projection, row_gradients, moments, Settings(Rates(*[0.01] * 6), 1, 1), scores
        )
        perturb(workspace, table, projection.visible, 1, key)
    assert len(row_gradients) > 2 * 4096
    made = table.core, table.sh, *vars(moments).values(), scores, *canvas.planes, *loss, twists
    return [tensor for tensor in made if tensor is not None]


@pytest.mark.only("cpu")  # CUDA adds gradients in any order
@each(CORE, core=True)
@pytest.mark.parametrize("pool", ["torch's", "a stream's", "without OpenMP"])
def test_results_do_not_depend_on_threads(backend, variant, pool, set_threads, monkeypatch):
    set_threads(1)
    expected = train(backend, variant)
    if pool == "without OpenMP":
        monkeypatch.setattr(openmp, "symbol", lambda name: None)
        backend = CpuBackend(backend.target.lanes)
    for threads in (2, 3, 3):
        set_threads(threads)
        with backend.stream() if pool == "a stream's" else nullcontext():
            assert all(map(torch.equal, train(backend, variant), expected))
