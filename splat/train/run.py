"""A whole training run: the loop around the step, and what it leaves in the run folder."""

import shlex
import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import torch

from splat.io.formats import load_splats, save_parts
from splat.scene import Scene
from splat.splats import Splats
from splat.train.checkpoint import Checkpoint, save_checkpoint
from splat.train.evaluate import Evaluation, evaluate
from splat.train.folder import check_output, create_run, resolve_options, write_metrics
from splat.train.monitor import Monitor, peak_memory
from splat.train.setup import Setup, set_up

LOGS, EVALUATIONS = 150, 6  # per run
EXPORT_PART = 1 << 16  # splats; whole bundles


@dataclass(frozen=True, eq=False)
class TrainResult:
    output: Path  # the run folder
    metrics: dict[str, Any]  # as in metrics.json

    @cached_property
    def splats(self) -> Splats:
        """Read from splats.ply on first use, because a float32 copy can be larger than all of training."""
        return load_splats(self.output / "splats.ply")


def train(scene: Scene | None = None, /, **keys: Any) -> TrainResult:
    """Does what `splat train` does, with the same keys: `train(data="garden", steps=7000, densify="mcmc")`.

    A section is a dict, as in `loss={"ssim": 0.3}`. A `Scene` may stand in for `data`. Ctrl-C and SIGTERM
    save a checkpoint and raise KeyboardInterrupt.
    """
    options, checkpoint = resolve_options(keys)
    check_output(options)
    setup = set_up(options, scene, checkpoint)
    with closing(setup.trainer.dataset.photos):
        run = _Run(setup, create_run(setup.trainer.options))
        print(f"{setup.summary}\n{'Output':8}{run.folder}", flush=True)
        return run.finish(run.loop())


class _Run:
    def __init__(self, setup: Setup, folder: Path) -> None:
        self.trainer, self.frame, self.folder = setup.trainer, setup.frame, folder
        self.device = setup.trainer.workspace.backend.device
        self.train_seconds = setup.train_seconds

    def loop(self) -> Evaluation | None:
        """Trains to the last step, and returns the final evaluation if photos are held out."""
        trainer, steps = self.trainer, self.trainer.schedule.steps
        monitor = Monitor(self.folder / "tensorboard", self.device, trainer.steps_done, steps)
        with closing(monitor), _stop_requests() as stop:
            saved_at, stride = self.train_seconds, -(-steps // EVALUATIONS)
            while True:
                next_evaluation = min((trainer.steps_done // stride + 1) * stride, steps)
                deadline = saved_at + trainer.options.checkpoint_seconds
                self._train(monitor, next_evaluation, deadline, stop)
                finished = trainer.steps_done == steps
                if finished or stop.is_set() or self.train_seconds >= deadline:
                    self._save()
                    saved_at = self.train_seconds
                if stop.is_set() and not finished:
                    break
                evaluation = None
                if trainer.steps_done == next_evaluation and trainer.dataset.test:
                    evaluation = evaluate(trainer, trainer.dataset.test)
                    monitor.log_evaluation(trainer.steps_done, evaluation)
                if finished:
                    return evaluation
        command = f"splat train resume={shlex.quote(str(self.folder))}"
        print(f"Stopped after step {trainer.steps_done:,}. To go on: {command}", file=sys.stderr)
        raise KeyboardInterrupt

    def _train(self, monitor: Monitor, until_step: int, until_seconds: float, stop: threading.Event) -> None:
        """Steps until either limit or a stop request. This is all that `train_seconds` counts."""
        trainer, log_every = self.trainer, max(self.trainer.schedule.steps // LOGS, 5)
        origin = time.perf_counter() - self.train_seconds
        logged_step, logged_at = trainer.steps_done, time.perf_counter()
        while trainer.steps_done < until_step and not stop.is_set():
            loss, now, step = trainer.step(), time.perf_counter(), trainer.steps_done
            monitor.advance()
            if step % log_every == 0 or step == trainer.schedule.steps:
                monitor.log_step(
                    step, loss.terms(), len(trainer.population), (now - logged_at) / (step - logged_step)
                )
                logged_step, logged_at = step, now
            if now - origin >= until_seconds:
                break
        if self.device.type == "cuda":
            torch.cuda.synchronize(self.device)
        self.train_seconds = time.perf_counter() - origin

    def _save(self) -> None:
        trainer, dataset = self.trainer, self.trainer.dataset
        checkpoint = Checkpoint(
            trainer.options,
            self.frame,
            dict(zip(dataset.names, dataset.cameras, strict=True)),
            tuple(dataset.names[photo] for photo in dataset.test),
            trainer.schedule,
            trainer.steps_done,
            self.train_seconds,
            trainer.population,
        )
        save_checkpoint(self.folder, checkpoint)

    def finish(self, evaluation: Evaluation | None) -> TrainResult:
        trainer = self.trainer
        trainer.workspace.release()
        count = self._export()
        metrics = {
            "psnr": evaluation and evaluation.psnr,
            "ssim": evaluation and evaluation.ssim,
            "test_images": len(trainer.dataset.test),
            "steps": trainer.steps_done,
            "splats": count,
            "train_seconds": self.train_seconds,
            "device": str(self.device),
            "peak_memory_bytes": peak_memory(self.device),
        }
        write_metrics(self.folder, metrics)
        scores = (
            f", held-out PSNR {evaluation.psnr:.2f} dB and SSIM {evaluation.ssim:.3f}" if evaluation else ""
        )
        print(f"Trained {count:,} splats in {self.train_seconds:.1f} s{scores}: {self.folder / 'splats.ply'}")
        if self.frame.offset:
            print(f"Float32 cannot hold these coordinates; add {self.frame.offset} to the PLY's positions.")
        if trainer.options.linear_light:
            print("The PLY holds linear colours. Viewers that expect sRGB will draw it darker.")
        return TrainResult(self.folder, metrics)

    def _export(self) -> int:
        """Writes splats.ply, and returns how many splats it holds."""
        options, table, finite = (
            self.trainer.options,
            self.trainer.population.table,
            self.trainer.population.finite(),
        )
        count = int(finite.sum())
        if count < table.count:
            print(f"Left out {table.count - count} splats that are not finite.", file=sys.stderr)
        parts = (
            self.frame.export(part.to_splats(options.primitive, options.linear_light))[kept]
            for part, kept in zip(table.parts(EXPORT_PART), finite.split(EXPORT_PART), strict=True)
        )
        save_parts(parts, count, self.folder / "splats.ply", self.frame.offset)
        return count


@contextmanager
def _stop_requests() -> Iterator[threading.Event]:
    """Turns Ctrl-C and SIGTERM into a flag, so that a step is never cut in half.

    A second signal acts as usual.
    """
    stop = threading.Event()
    in_main_thread = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGINT, signal.SIGTERM) if in_main_thread else ()
    before = {number: signal.getsignal(number) or signal.SIG_DFL for number in numbers}

    def request(number: int, _: object) -> None:
        stop.set()
        signal.signal(number, before[signal.Signals(number)])

    for number in numbers:
        signal.signal(number, request)
    try:
        yield stop
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
