"""The `extra_loss` of `splat.train`, differentiated by autograd."""

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from splat.backend.stream import outside_stream
from splat.config.training import TrainOptions
from splat.errors import UserError
from splat.ops.blend import Planes
from splat.ops.rasterize import Rendering, rendering_of
from splat.scene import Photo, View
from splat.training.data.pyramid import shrunk
from splat.training.data.view import TrainingView
from splat.training.losses.base import LossTerm, PlaneGradients, Value


class UserLoss(LossTerm):
    """The function sees the scene's own coordinates and units."""

    name = "extra"

    @classmethod
    def axes(cls, options: TrainOptions) -> dict[str, Any]:
        return {"depth": True}

    @outside_stream()
    def add_gradients(self, view: TrainingView, planes: Planes, gradients: PlaneGradients) -> Value:
        assert self.context.extra_loss is not None
        leaves = {name: p.detach().requires_grad_() for name, p in planes._asdict().items() if p is not None}
        with torch.enable_grad():
            loss = self.context.extra_loss(self._rendering(Planes(**leaves)), self._scene_view(view))
            if not isinstance(loss, Tensor) or loss.numel() != 1:
                found = f"shape {tuple(loss.shape)}" if isinstance(loss, Tensor) else type(loss).__name__
                raise UserError(f"extra_loss must return a tensor of one number, not {found}")
            if loss.requires_grad:
                loss.backward()  # which also reaches the user's own parameters
        for name, leaf in leaves.items():
            if leaf.grad is not None:
                # Masking a term does not mask its NaNs, such as those of ln depth where nothing is drawn.
                gradients.add(**{name: leaf.grad.nan_to_num_(0.0, 0.0, 0.0)})
        value = loss.detach()
        return lambda: value.to(planes.color).sum()

    def _rendering(self, planes: Planes) -> Rendering:
        unit = self.context.dataset.frame.scale
        depth, median = (None if plane is None else unit * plane for plane in (planes.depth, planes.median))
        return rendering_of(planes._replace(depth=depth, median=median))

    def _scene_view(self, view: TrainingView) -> View:
        dataset = self.context.dataset
        original = dataset.scene.views[view.photo]
        camera = shrunk(original.camera, original.camera.width // view.pixels.shape[2])
        return replace(original, camera=camera, load=lambda: Photo(view.pixels.clone(), view.mask))
