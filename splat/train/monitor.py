"""The progress bar and the TensorBoard log."""

import resource
import sys
from pathlib import Path

import torch
from torch import Tensor
from tqdm import tqdm

from splat.train.evaluate import Evaluation

_SAMPLE_WIDTH = 1600  # px; larger pictures only swell the event file


def peak_memory(device: torch.device) -> int:
    """In bytes: the tensors' on a GPU, and the whole process's on the CPU."""
    if device.type == "cuda":
        return torch.cuda.max_memory_allocated(device)
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


class Monitor:
    def __init__(self, folder: Path, device: torch.device, steps_done: int, steps: int) -> None:
        from torch.utils.tensorboard import SummaryWriter  # slow to import, and only training needs it

        # The purge hides what a killed run logged after its last checkpoint.
        self._writer = SummaryWriter(str(folder), purge_step=steps_done + 1 if folder.exists() else None)
        pause = 0.2 if sys.stderr.isatty() else 10  # seconds; a log file wants few lines
        self._bar = tqdm(total=steps, initial=steps_done, unit="step", mininterval=pause, dynamic_ncols=True)
        self._device = device
        self._shown: dict[str, str] = {}
        self._pending: tuple[int, list[str], Tensor] | None = None

    def advance(self) -> None:
        """Call after each step.

        The step has synchronised, so losses that were sent off before it have arrived.
        """
        self._write_losses()
        self._bar.update()

    def log_step(self, step: int, losses: dict[str, Tensor], splats: int, seconds_per_step: float) -> None:
        self._pending = step, list(losses), torch.stack(list(losses.values())).to("cpu", non_blocking=True)
        self._writer.add_scalar("splats/count", splats, step)
        self._writer.add_scalar("speed/step_ms", 1000 * seconds_per_step, step)
        self._writer.add_scalar("speed/peak_memory_mib", peak_memory(self._device) / 2**20, step)
        self._shown["splats"] = f"{splats:,}"

    def log_evaluation(self, step: int, evaluation: Evaluation) -> None:
        self._writer.add_scalar("held_out/psnr", evaluation.psnr, step)
        self._writer.add_scalar("held_out/ssim", evaluation.ssim, step)
        stride = -(-evaluation.sample.shape[2] // _SAMPLE_WIDTH)
        self._writer.add_image("held_out/render_and_photo", evaluation.sample[:, ::stride, ::stride], step)
        self._writer.flush()
        self._show(psnr=f"{evaluation.psnr:.2f}")

    def close(self) -> None:
        if self._device.type == "cuda":
            torch.cuda.synchronize(self._device)
        self._write_losses()
        self._bar.close()
        self._writer.close()

    def _write_losses(self) -> None:
        if self._pending:
            step, names, values = self._pending
            self._pending, losses = None, dict(zip(names, values.numpy().tolist(), strict=True))
            for name, value in losses.items():
                self._writer.add_scalar(f"loss/{name}", value, step)
            self._show(loss=f"{losses['total']:.4f}")

    def _show(self, **values: str) -> None:
        self._shown.update(values)
        self._bar.set_postfix(dict(sorted(self._shown.items())), refresh=False)
