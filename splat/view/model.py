"""What there is to draw, whether it came from a checkpoint or a splat file."""

import math
from dataclasses import dataclass, field, replace
from pathlib import Path

import torch

from splat.camera import Camera
from splat.color import BLACK, Color
from splat.errors import UserError
from splat.io.formats import SplatFile, read_splats
from splat.ops.table import Table
from splat.train.checkpoint import load_checkpoint
from splat.train.frame import Frame
from splat.train.options import TrainOptions

_SAMPLE = 100_000  # splats, which are enough to find the middle and the size of any cloud


@dataclass(frozen=True)
class Model:
    """The table and the cameras are in `frame`."""

    table: Table  # at the precision of training
    primitive: str
    linear_light: bool
    frame: Frame
    background: Color = BLACK
    # A splat file has none of these.
    cameras: dict[str, Camera] = field(default_factory=dict)
    test_names: tuple[str, ...] = ()
    options: TrainOptions | None = None


def open_model(path: str | Path) -> Model:
    """Reads a run folder, a checkpoint or a splat file."""
    path = Path(path)
    if not path.exists():
        raise UserError(f"{path} does not exist; give a run folder, a checkpoint or a splat file")
    if not is_checkpoint(path):
        return _from_file(read_splats(path))
    checkpoint = load_checkpoint(path)
    options = checkpoint.options
    return Model(
        checkpoint.table,
        options.primitive,
        options.linear_light,
        checkpoint.frame,
        options.background_color,
        checkpoint.cameras,
        checkpoint.test_names,
        options,
    )


def is_checkpoint(path: Path) -> bool:
    if path.is_dir() or path.suffix.lower() == ".pt":
        return True
    try:
        with path.open("rb") as file:
            return file.read(4) == b"PK\3\4"  # torch saves a zip archive
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}") from error


def _from_file(file: SplatFile) -> Model:
    """In a frame whose unit ball holds half of the splats, since the near plane is at a fixed depth."""
    splats, local = file.splats, Frame((0.0, 0.0, 0.0), 1.0)
    if len(splats):
        sample = splats[:: -(-len(splats) // _SAMPLE)].to(torch.float64)
        center = sample.means.quantile(0.5, dim=0)
        reaches = (sample.means - center).norm(dim=1) + sample.log_scales.amax(1).clamp(-60, 60).exp()
        x, y, z = center.tolist()
        local = Frame((x, y, z), reaches.median().item())
    means, log_scales = local.points(splats.means.double()), splats.log_scales - math.log(local.radius)
    table = Table.from_splats(replace(splats, means=means.float(), log_scales=log_scales))
    x, y, z = (a + b for a, b in zip(local.center, file.offset or (0, 0, 0), strict=True))
    return Model(table, splats.primitive, splats.linear_light, Frame((x, y, z), local.radius))
