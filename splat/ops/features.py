"""Any number of channels for each row, blended with the weights of a canvas. See math/features.h."""

from torch import Tensor

from splat.arithmetic import ceil_div
from splat.backend import Workspace
from splat.backend.modules import FEATURES
from splat.backend.variant import Variant
from splat.ops.blend import SEGMENT_MEMBERS, Canvas, slots
from splat.ops.memory import fresh

MAX_CHANNELS = 2**16


def chunk_for(channels: int) -> int:
    """The narrowest `Variant.feature_chunk` that takes all channels in one pass, or else the widest."""
    widths = Variant.axes()["feature_chunk"]
    return min((width for width in widths if width >= channels), default=max(widths))


class FeatureBlend:
    """Blends (rows, C) features into `planes`, (C, H, W), along the tile lists of `canvas`."""

    def __init__(self, workspace: Workspace, canvas: Canvas, row_features: Tensor) -> None:
        (rows, channels), width = row_features.shape, canvas.variant.feature_chunk
        chunks = ceil_div(channels, width)
        padded = fresh(row_features.device, rows, chunks * width)
        padded[:, :channels], padded[:, channels:] = row_features, 0
        self.planes = fresh(padded.device, channels, *canvas.planes.color.shape[1:])
        self._canvas, self._padded = canvas, padded.view(rows, chunks, width)
        self._launch(workspace, "features_forward")

    def backward(self, workspace: Workspace, by_planes: Tensor, row_gradients: Tensor) -> Tensor:
        """Adds to `row_gradients`, which `blend_backward` has filled. Returns the features' gradient."""
        variant, by_rows = self._canvas.variant, fresh(by_planes.device, *self._padded.shape).zero_()
        if not by_planes.is_contiguous():
            by_planes = fresh(by_planes.device, *by_planes.shape).copy_(by_planes)
        tensors = {"row_gradients": row_gradients, "row_feature_gradients": by_rows}
        if workspace.backend.target.kind == "cpu":
            floats = variant.feature_chunk + variant.gradient_floats
            tensors["visit_sums"] = fresh(by_planes.device, len(self._canvas.tiles.lists), floats)
            tensors.update(slots(workspace, self._canvas))
        self._launch(workspace, "features_backward", features_gradient=by_planes, **tensors)
        return by_rows.flatten(1)[:, : len(self.planes)]

    def _launch(self, workspace: Workspace, kernel: str, **tensors: Tensor) -> None:
        canvas = self._canvas
        arguments = {name: value for name, value in canvas.arguments.items() if name not in SEGMENT_MEMBERS}
        arguments.update(canvas.tiles.queue, row_features=self._padded, features=self.planes, **tensors)
        if blocks := len(canvas.tiles.ranges) * self._padded.shape[1]:
            workspace.launch(FEATURES, kernel, canvas.variant, blocks, **arguments)
