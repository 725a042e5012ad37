"""L1 and SSIM between the render and the photo."""

from functools import cache, partial

from torch import Tensor

from splat.backend.modules import CURVES, LOSS
from splat.config.training import TrainOptions
from splat.ops.blend import Planes
from splat.ops.curves import photo_curves
from splat.ops.loss import compare
from splat.training.data.view import TrainingView
from splat.training.losses.base import LossTerm, PlaneGradients, Value


class Photometric(LossTerm):
    name = "photometric"
    modules = (LOSS, CURVES)

    @classmethod
    def wanted(cls, options: TrainOptions) -> bool:
        return True

    def add_gradients(self, view: TrainingView, planes: Planes, gradients: PlaneGradients) -> Value:
        share, per_value = self.context.options.loss["ssim"], 1 / (3 * view.counted)
        comparison = compare(
            self.workspace, planes.color, view.pixels, view.mask, (1 - share) * per_value, share * per_value
        )
        gradients.add(color=comparison.gradient)
        if self.context.variants[view.photo].accumulates:
            gradients.error_map = comparison.error_map
        compared = planes.color, view.pixels, view.mask, comparison.sums, view.counted
        curves = self._curves = cache(partial(photo_curves, self.workspace, *compared, share))
        if self.context.schedule.is_logged(view.step + 1):
            curves()  # ahead of the backward pass, which then runs while they are read
        return lambda: curves().loss

    def curves(self) -> dict[str, Tensor]:
        _, l1, dissimilarity, psnr = self._curves()
        return {"loss/l1": l1, "loss/ssim": dissimilarity, "training/psnr": psnr}
