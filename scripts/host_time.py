"""Times the host's share of a training step on the CUDA path, with kernel launches stubbed out. Needs no GPU.

    python scripts/host_time.py [KEY=VALUE ...]

All Python runs as it would for a GPU, checks and packing included. Torch's own operations run on small CPU
tensors, which cost about what their launches would. As in training, the number of rows changes every step.
"""

import itertools
import statistics
import sys
import time
from collections.abc import Sequence
from functools import partial

import torch
from typed_keys import typed_keys

from splat import Camera
from splat.backend import BACKENDS, Backend
from splat.backend.base import Function
from splat.backend.cuda import CUDA_TARGET
from splat.backend.modules import Unit
from splat.config.compose import train_options
from splat.demo import demo_cameras
from splat.scene import Photo, Scene, View
from splat.training.setup import set_up

CPU, STEPS, SPLATS = torch.device("cpu"), 3000, 1000


class StubBackend(Backend):
    def __init__(self) -> None:
        super().__init__(CPU, CUDA_TARGET)
        self.launches = 0

    def _load(self, units: Sequence[Unit]) -> list[dict[str, Function]]:
        return [dict.fromkeys(unit.entries, self._count) for unit in units]

    def _count(self, params: bytes, blocks: int) -> None:
        self.launches += 1


def main() -> None:
    keys = typed_keys(sys.argv[1:])
    torch.set_num_threads(1)
    photo = partial(Photo, torch.zeros(3, 480, 640, dtype=torch.uint8), None)
    cameras = demo_cameras(16, Camera(640, 480, 500, 500, 320, 240))
    views = tuple(View(name, camera, photo) for name, camera in cameras.items())
    scene = Scene(views, torch.rand(SPLATS, 3).double(), torch.zeros(SPLATS, 3, dtype=torch.uint8))
    options = {"device": "cpu", "steps": STEPS, "max_splats": SPLATS, "coarse_to_fine": False, **keys}
    trainer = set_up(train_options(options), scene).trainer
    context, workspace = trainer.context, trainer.context.workspace

    backend = BACKENDS[CPU] = StubBackend()
    workspace.backend, workspace.launch = backend, backend.launch
    times, rows = [], itertools.cycle(range(500, SPLATS, 7))
    for step in range(STEPS):
        trainer.state.steps_done = step - ((step + 1) % context.schedule.densify_interval == 0)
        # What the visibility kernel would have counted.
        shape = 2, context.options.batch, trainer.state.population.table.bundles
        workspace.zeros("ends", *shape, dtype=torch.int64)[:, :, 0] = next(rows)
        start = time.perf_counter()
        trainer.step()
        times.append(time.perf_counter() - start)
    print(f"{1000 * statistics.median(times):.3f} ms a step, in {backend.launches / STEPS:.1f} launches")


if __name__ == "__main__":
    main()
