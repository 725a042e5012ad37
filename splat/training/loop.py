"""A whole training run: the loop around the step, and what it leaves in the run folder."""

import os
import shlex
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import torch

from splat.arithmetic import ceil_div
from splat.backend.stream import outside_stream
from splat.config.training import TrainOptions
from splat.errors import UserError
from splat.model.checkpoint import SCHEDULE_KEYS, Checkpoint, content_of
from splat.model.checkpoint_files import checkpoints_of, save_checkpoint
from splat.model.metrics import on_share
from splat.model.run_folder import check_output, occupy_run, write_metrics
from splat.model.source import check_loaded
from splat.model.trained import load_splats
from splat.scene import Scene
from splat.splats import Splats
from splat.training.align import evaluate_aligned
from splat.training.distributed.ranks import Ranks
from splat.training.evaluate import Evaluation, evaluate, sample
from splat.training.export import export_splats
from splat.training.fixed import draw_masks
from splat.training.member import ExtraLoss
from splat.training.memory import peak_memory, peak_reserved
from splat.training.monitor import Monitor
from splat.training.progress import Progress
from splat.training.resume import resumed
from splat.training.review.survey import review
from splat.training.setup import Setup, set_up
from splat.training.signals import stop_requests

EVALUATIONS, EVALUATION_STEPS = 6, 250  # per run; a short one has fewer, down to two
POLL_STEPS = 10  # several ranks agree this often on whether to pause
MIN_FINITE = 0.5  # of the splats; below it a run has diverged

Callback = Callable[[Progress], object]


@dataclass(frozen=True, eq=False)
class TrainResult:
    output: Path  # the run folder
    metrics: dict[str, Any]  # as in metrics.json

    @cached_property
    def splats(self) -> Splats:
        """Read from splats.ply on first use, because a float32 copy can be larger than all of training."""
        return load_splats(self.output / "splats.ply")


def train(
    scene: Scene | str | os.PathLike[str] | None = None,
    /,
    *,
    extra_loss: ExtraLoss | None = None,
    callback: Callback | None = None,
    **keys: Any,
) -> TrainResult:
    """Does what `splat train` does, with the same keys: `train("garden", steps=7000, densify="mcmc")`.

    A section is a dict, as in `loss={"ssim": 0.3}`. A `Scene` may stand in for `data`. `extra_loss(render,
    view)` returns a scalar tensor that is added to each view's loss. `callback(progress)` runs after each
    step. Ctrl-C and SIGTERM save a checkpoint and raise KeyboardInterrupt. Under torchrun, every rank must
    make the call.
    """
    if keys.get("view"):
        raise UserError("view=true is for the command line; run `splat view checkpoint=RUN` beside this run")
    for name, function in {"extra_loss": extra_loss, "callback": callback}.items():
        if function is not None and not callable(function):
            raise UserError(f"{name} must be a function, not {type(function).__name__}")
    if scene is None and isinstance(keys.get("data"), Scene):
        scene = keys.pop("data")
    if isinstance(scene, Scene):
        check_loaded(keys)
    elif scene is not None:
        if keys.get("data") is not None:
            raise UserError("the scene is given twice: as the first argument, and as data")
        scene, keys["data"] = None, scene
    if extra_loss and keys.get("resume") is None:
        keys.setdefault("coarse_to_fine", False)  # so that the render fits the user's own maps of each photo
    return run_training(*resumed(keys), scene=scene, extra_loss=extra_loss, callback=callback)


def run_training(
    options: TrainOptions,
    checkpoint: Path | None = None,
    *,
    scene: Scene | None = None,
    extra_loss: ExtraLoss | None = None,
    callback: Callback | None = None,
) -> TrainResult:
    check_output(options)
    saved = checkpoints_of(Path(options.output)) if options.resume and options.output else []
    setup = set_up(options, scene, checkpoint, extra_loss)
    context = setup.trainer.context
    with closing(context.dataset.photos), _shared_folder(context.options, context.ranks) as folder:
        if saved and checkpoints_of(folder)[-1].name != saved[-1].name:
            raise UserError(f"another process has trained on in {folder} meanwhile; resume again")
        run = _Run(setup, folder, callback)
        if context.ranks.leads:
            draw_masks(context.dataset, folder)
        run.say(f"{setup.summary}\n{'Output':8}{folder}")
        return run.finish(run.loop())


@contextmanager
def _shared_folder(options: TrainOptions, ranks: Ranks) -> Iterator[Path]:
    ranks.barrier()  # every rank has checked the output
    with ExitStack() as stack:
        own = stack.enter_context(occupy_run(options)).absolute() if ranks.leads else Path()
        run = ranks.from_leader(own)
        if ranks.any(not (run / "config.yaml").exists()):
            raise UserError(
                f"{run} is not visible on every machine; choose an output on a shared file system"
            )
        yield run.relative_to(Path.cwd()) if run.is_relative_to(Path.cwd()) else run


class _Run:
    def __init__(self, setup: Setup, folder: Path, callback: Callback | None) -> None:
        self.trainer, self.summary, self.train_seconds = setup.trainer, setup.summary, setup.train_seconds
        self.context, self.state = self.trainer.context, self.trainer.state
        self.ranks = self.context.ranks
        self.folder, self.callback = folder, callback
        self.monitor: Monitor | None = None
        self.saved_step = self.state.steps_done if setup.saved else None

    def say(self, text: str, aside: bool = False) -> None:
        if self.ranks.leads:
            stream = sys.stderr if aside else sys.stdout
            print(text.encode(errors="backslashreplace").decode(), file=stream, flush=True)

    def loop(self) -> Evaluation | None:
        """Trains to the last step, and returns the final evaluation if photos are held out."""
        options, state, ranks = self.context.options, self.state, self.ranks
        with ExitStack() as stack:
            stop = stack.enter_context(stop_requests())
            if ranks.leads:
                self.monitor = stack.enter_context(closing(Monitor(self.folder, self.trainer, self.summary)))
            if state.steps_done and options.resume is None:
                self._save()  # a fork that was killed without a checkpoint would start again from step 0
            evaluations = min(max(options.steps // EVALUATION_STEPS, 2), EVALUATIONS)
            saved_at, stride = self.train_seconds, ceil_div(options.steps, evaluations)
            while True:
                next_evaluation = min((state.steps_done // stride + 1) * stride, options.steps)
                deadline = saved_at + options.checkpoint_seconds
                self._train(next_evaluation, deadline, stop)
                self._check_health()
                finished, stopped = state.steps_done == options.steps, ranks.any(stop.is_set())
                if finished or stopped or ranks.any(self.train_seconds >= deadline):
                    self._save()
                    saved_at = self.train_seconds
                if stopped and not finished:
                    break
                evaluation = self._evaluate() if state.steps_done == next_evaluation else None
                if finished:
                    return evaluation
        command = f"splat train resume={shlex.quote(str(self.folder))}"
        self.say(f"Stopped after step {state.steps_done:,}. To go on: {command}", aside=True)
        raise KeyboardInterrupt

    def _train(self, until_step: int, until_seconds: float, stop: threading.Event) -> None:
        """Steps until either limit or a stop request. This is all that `train_seconds` counts."""
        state, ranks, monitor = self.state, self.ranks, self.monitor
        origin, poll = time.perf_counter() - self.train_seconds, 1 if ranks.count == 1 else POLL_STEPS
        if monitor:
            monitor.restart_clock()
        with self.context.workspace.backend.stream():
            while state.steps_done < until_step:
                try:
                    losses = self.trainer.step()
                except UserError:  # such as a photo that cannot be decoded; the splats are untouched
                    self._rescue(time.perf_counter() - origin)
                    raise
                if monitor and losses:
                    monitor.after_step(losses)
                if self.callback:
                    try:
                        with outside_stream():
                            self.callback(Progress(self.trainer, self.folder))
                    except (Exception, KeyboardInterrupt, SystemExit):
                        self._rescue(time.perf_counter() - origin)
                        raise
                due = stop.is_set() or time.perf_counter() - origin >= until_seconds
                if state.steps_done % poll == 0 and ranks.any(due):
                    break
        if ranks.device.type == "cuda":
            torch.cuda.synchronize(ranks.device)
        self.train_seconds = time.perf_counter() - origin

    def _rescue(self, train_seconds: float) -> None:
        if self.ranks.count == 1:  # the others would not join in
            self.train_seconds = train_seconds
            self._check_health()
            self._save()

    def _check_health(self) -> None:
        """Densification replaces a few splats that are not finite. Many must not reach a checkpoint."""
        state = self.state
        finite = sum(self.ranks.each(int(state.population.finite().sum())))
        if finite < MIN_FINITE * state.splats:
            good = checkpoints_of(self.folder)
            cure = f"The last good checkpoint is {good[-1]}" if good else "There is no checkpoint yet"
            raise UserError(
                f"training diverged by step {state.steps_done:,}: {state.splats - finite:,} of "
                f"{state.splats:,} splats are not finite. {cure}; run `splat doctor`"
            )

    def _evaluate(self) -> Evaluation | None:
        dataset = self.context.dataset
        evaluation = evaluate(self.context, self.state, dataset.test)
        picture = sample(self.context, self.state, (dataset.test or dataset.train)[0])
        if self.monitor and picture:
            self.monitor.log_evaluation(evaluation, picture)
        return evaluation

    def _save(self) -> None:
        context, state, dataset = self.context, self.state, self.context.dataset
        if state.steps_done == self.saved_step:
            return
        checkpoint = Checkpoint(
            options=context.options,
            frame=dataset.frame,
            cameras=state.learned.cameras(),
            shutters=state.learned.shutters(),
            test_names=tuple(dataset.names[photo] for photo in dataset.test),
            thumbnails=dataset.photos.thumbnails,
            masked_photos=sum(view.has_mask for view in dataset.scene.views),
            fixed_masks=dataset.fixed_masks,
            schedule=content_of(context.schedule, SCHEDULE_KEYS),
            steps_done=state.steps_done,
            densify_counts=state.densify_counts,
            learned={component.name: component.state_dict() for component in state.learned.components},
            extra_loss=context.extra_loss is not None,
            plane_depth=context.variants[0].has_normals,
            train_seconds=self.train_seconds,
            shards=(state.population,),
        )
        save_checkpoint(self.folder, checkpoint, self.ranks.index, self.ranks.count, self.ranks.barrier)
        self.saved_step = state.steps_done

    def finish(self, evaluation: Evaluation | None) -> TrainResult:
        context, state, ranks, ply = self.context, self.state, self.ranks, self.folder / "splats.ply"
        aligned = evaluate_aligned(context, state) if evaluation and context.options.refine_poses else None
        remarks = review(context, state)
        context.workspace.release()
        count = export_splats(context, state.population, state.learned.cameras(), ply)
        reserved = peak_reserved(ranks.device)
        metrics = {
            "psnr": evaluation.psnr if evaluation else None,
            "ssim": evaluation.ssim if evaluation else None,
            "coverage": evaluation.coverage if evaluation else None,
            "test_images": len(context.dataset.test),
            "steps": state.steps_done,
            "splats": count,
            "splats_not_finite": int(state.densify_counts[2]) + state.splats - count,
            "train_seconds": self.train_seconds,
            "device": str(ranks.device),
            "ranks": ranks.count,
            "peak_memory_bytes": max(ranks.each(peak_memory(ranks.device))),
            "peak_reserved_bytes": None if reserved is None else max(ranks.each(reserved)),
        }
        notes = []
        if aligned:
            metrics |= {"aligned_psnr": aligned.psnr, "aligned_ssim": aligned.ssim}
            notes.append(
                f"Aligned score, with each held-out pose fitted to its photo: PSNR {aligned.psnr:.2f} dB and "
                f"SSIM {aligned.ssim:.3f}."
            )
        if ranks.leads:
            for component in state.learned.components:
                notes += component.finish(self.folder, state.learned.cameras())
            write_metrics(self.folder, metrics)
        if metrics["splats_not_finite"]:
            notes.append(f"{metrics['splats_not_finite']:,} splats were not finite, and were dropped.")
        if offset := context.dataset.frame.offset:
            notes.append(f"Float32 cannot hold these coordinates; add {offset} to the PLY's positions.")
        if context.options.linear_light:
            notes.append("The PLY holds linear colours. Viewers that expect sRGB will draw it darker.")
        result = f"Trained {count:,} splats in {self.train_seconds:.1f} s"
        if evaluation:
            result += f", held-out PSNR {evaluation.psnr:.2f} dB and SSIM {evaluation.ssim:.3f}"
            result += f" {on_share(evaluation.coverage)}"
        self.say("\n".join([f"{result}: {ply}", *notes, *remarks]))
        return TrainResult(self.folder, ranks.from_leader(metrics))
