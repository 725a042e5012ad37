"""Draws one cloud from many cameras."""

from dataclasses import replace

import torch
from torch import Tensor

from splat.backend import backend_for
from splat.backend.modules import BLEND, PROJECT
from splat.backend.variant import Variant
from splat.camera import Camera
from splat.ops.blend import draw
from splat.ops.cameras import Views
from splat.ops.project import project
from splat.ops.table import Table


class Renderer:
    """Unlike `rasterize`, it takes splats as the kernels store them, and keeps its buffers."""

    def __init__(self, table: Table, primitive: str, linear_light: bool, device: torch.device) -> None:
        self._table = table.to(device)
        self._look = Variant(primitive, table.sh_degree, linear_light=linear_light, precision=table.precision)
        self._workspace = backend_for(device).workspace()

    def prepare(self, cameras: list[Camera]) -> None:
        """Builds the slowest kernels for these cameras side by side, not one by one on first use."""
        variants = {self._variant(camera) for camera in cameras}
        self._workspace.backend.prepare((module, v) for v in variants for module in (PROJECT, BLEND))

    def pixels(self, camera: Camera) -> Tensor:
        """The view over black, as uint8 (H, W, 3) on the CPU. It is the caller's to keep."""
        workspace, variant = self._workspace, self._variant(camera)
        view = Views.upload([camera], workspace.backend.device)
        projection = project(workspace, variant, self._table, view)
        color = draw(workspace, variant, projection.rows[0], view).planes.color
        return torch.stack(color.clamp_(0, 1).mul_(255).round_().to(torch.uint8).unbind(), 2).cpu()

    def _variant(self, camera: Camera) -> Variant:
        return replace(self._look, camera=camera.model, distortion=camera.distortion)
