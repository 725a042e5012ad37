"""What there is to draw, whether it came from a checkpoint or a splat file."""

from dataclasses import dataclass
from pathlib import Path

from splat.camera import Camera
from splat.ops.table import Table
from splat.train.checkpoint import load_checkpoint
from splat.train.frame import Frame


@dataclass(frozen=True)
class Model:
    """The table and the cameras are in `frame`."""

    table: Table  # at the precision of training
    primitive: str
    linear_light: bool
    frame: Frame
    background: tuple[float, float, float]  # sRGB, from 0 to 1
    cameras: dict[str, Camera]  # none for a splat file
    test_names: tuple[str, ...]


def open_model(path: str | Path) -> Model:
    checkpoint = load_checkpoint(path)
    options = checkpoint.options
    return Model(
        checkpoint.population.table,
        options.primitive,
        options.linear_light,
        checkpoint.frame,
        options.background_color,
        checkpoint.cameras,
        checkpoint.test_names,
    )
