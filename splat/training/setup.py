"""From options to a trainer that is ready for its next step."""

import math
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor

from splat.backend import backend_for
from splat.config.training import ResolvedOptions, TrainOptions
from splat.io.formats import SplatFile, read_splats
from splat.model.checkpoint import Checkpoint
from splat.model.checkpoint_files import find_checkpoint, load_checkpoint
from splat.model.source import original_scene, with_scene
from splat.scene import Scene
from splat.training.data.backdrop import choose_background
from splat.training.data.dataset import Dataset, training_frame
from splat.training.densify.dropout import dropout_for, guarded_optimizer
from splat.training.depths.calibrate import DepthCalibration, calibrate
from splat.training.depths.seeds import depth_points
from splat.training.distributed.ranks import Ranks
from splat.training.fixed import mask_fixed
from splat.training.init.first_splats import Initialiser
from splat.training.init.stereo import MIN_POINTS, SEEDED_POINTS, seen_colors, stereo_points
from splat.training.learned import Learned
from splat.training.losses.depth import MeasuredDepth
from splat.training.member import Context, ExtraLoss
from splat.training.members import Members
from splat.training.memory import available_bytes, estimate, max_splats_for
from splat.training.report import report
from splat.training.resume import resumed_state
from splat.training.schedule import Schedule, steps_for
from splat.training.sky.dome import REACH, dome, dome_size
from splat.training.sky.survey import survey_sky
from splat.training.state import State
from splat.training.step import Trainer

DEPTH_SEEDS = 0.5  # of the room for splats that the model's points leave
SAME_COLOR = 2  # of 255


class Setup(NamedTuple):
    trainer: Trainer
    summary: str  # for the user
    train_seconds: float  # spent before the checkpoint
    saved: bool  # whether the run's folder has a checkpoint of this state, with these options


def set_up(
    options: TrainOptions,
    given: Scene | None = None,
    resume_from: Path | None = None,
    extra_loss: ExtraLoss | None = None,
) -> Setup:
    """Writes nothing."""
    options.check()
    ranks = Ranks.join(options.device)
    device = ranks.device
    options, scene = with_scene(options, given, device)
    notes = list(scene.notes)
    resume_from = find_checkpoint(resume_from) if resume_from else None  # once: a live run replaces it
    checkpoint = load_checkpoint(resume_from, check_splats=False) if resume_from else None
    splats = read_splats(options.init.splats) if options.init.splats and not checkpoint else None
    frame = checkpoint.frame if checkpoint else training_frame(scene)

    available = min(ranks.each(available_bytes(device) // (1 if device.type == "cuda" else ranks.on_machine)))
    dataset = Dataset(scene, lambda: given or original_scene(options), frame, options, ranks)
    if options.masks_what_is_fixed:
        known = checkpoint.fixed_masks if checkpoint and checkpoint.options.masks == options.masks else None
        mask_fixed(dataset, ranks, known, notes)
    if (calibration := calibrate(dataset, options.depth_mode, notes)) is None:
        options = replace(options, depths="none")
    if options.background == "auto":
        options = replace(options, background=choose_background(dataset, options.linear_light, notes))
    if options.dropout is None:
        options = replace(options, dropout=dropout_for(len(dataset.train)))
    members = Members.wanted(options, extra_loss is not None)
    variants = members.variants(options, dataset.cameras)
    available -= max(ranks.each(dataset.photos.bytes_on_device))
    in_passes = not options.optimizer.fused or (options.batch * ranks.count > 1 and len(set(variants)) > 1)
    pixels = [dataset.cameras[photo].width * dataset.cameras[photo].height for photo in dataset.train]
    needs = estimate(variants[0], device, max(pixels), options.batch, in_passes, ranks.count)
    wanted = max(options.budget.splats_for(device.type, sum(pixels)), len(splats.splats) if splats else 0)
    resolved = options.resolved(
        steps=steps_for(options, options.budget.views_for(device.type, len(pixels)), ranks.count),
        max_splats=max_splats_for(options, wanted, needs, available, ranks.count, notes),
        downscale=options.downscale or 1,
        accum=variants[0].accum,
    )

    backend = backend_for(device)
    backend.prepare(members.kernels(variants, in_passes))
    schedule = _schedule(resolved, len(dataset.train), resolved.batch * ranks.count, checkpoint)
    workspace, unit = backend.workspace(), calibration.unit if calibration else None
    sky = survey_sky(dataset, options.background != "random", device, notes) if options.sky else None
    context = Context(workspace, ranks, resolved, schedule, dataset, variants, extra_loss, notes, unit, sky)
    learned = Learned(context, members.components)
    if checkpoint and resume_from:
        state = resumed_state(context, learned, checkpoint, resume_from)
    else:
        state = _first_state(context, learned, splats, calibration)
    if MeasuredDepth not in members.terms:
        dataset.photos.drop_depth_maps()
    trainer, summary = Trainer(context, state, members), report(context, needs, available)
    if checkpoint is None:
        return Setup(trainer, summary, 0.0, saved=False)
    unchanged = resolved == replace(checkpoint.options, output=options.output, resume=options.resume)
    return Setup(trainer, summary, checkpoint.train_seconds, saved=unchanged and options.resume is not None)


def _schedule(options: ResolvedOptions, photos: int, batch: int, checkpoint: Checkpoint | None) -> Schedule:
    optimizer = guarded_optimizer(options, photos)
    if checkpoint:
        stored = Schedule(optimizer, **checkpoint.schedule)
        return stored.resumed(checkpoint.steps_done, options.steps, batch)
    first_degree = options.sh_degree if options.init.splats else 0
    return Schedule.planned(optimizer, options.steps, batch, first_degree)


def _first_state(
    context: Context, learned: Learned, file: SplatFile | None, calibration: DepthCalibration | None
) -> State:
    workspace, ranks, options, sky = context.workspace, context.ranks, context.options, context.sky
    far = dome_size(sky, options.max_splats) // ranks.count * ranks.count if sky else 0  # as many on each
    room = options.max_splats - far
    first = replace(options.init, count=options.init.count and min(options.init.count, room))
    near = replace(options, max_splats=room, init=first)
    initialiser = Initialiser(workspace, ranks, near, context.notes, REACH if sky else math.inf)
    if file:
        population = initialiser.population_from(file.splats, file.offset, context.dataset.frame)
    else:
        population = initialiser.population(*_first_points(context, calibration))
    if sky and far:
        population = initialiser.extended(population, dome(sky, far, options.sh_degree, options.linear_light))
    workspace.release()
    densify_counts = torch.zeros(3, dtype=torch.int64, device=ranks.device)
    return State(population, sum(ranks.each(len(population))), learned, 0, densify_counts)


def _first_points(context: Context, calibration: DepthCalibration | None) -> tuple[Tensor, Tensor]:
    options, dataset, scene = context.options, context.dataset, context.dataset.scene
    points, limit = dataset.frame.inverse.points(scene.points), options.init.count or options.max_splats
    colors = _point_colors(context, points)
    parts = [(points, colors)]
    if calibration and (room := round(DEPTH_SEEDS * (limit - len(points)))) > 0:
        parts.append(seeds := depth_points(dataset, calibration, room, options.seed))
        context.notes.append(f"The depth maps gave {len(seeds[0]):,} points to start from.")
    if len(points) < min(MIN_POINTS, limit):
        gaps = sum(len(part[0]) for part in parts) >= MIN_POINTS
        parts.append(seeds := stereo_points(dataset, min(SEEDED_POINTS, limit), options.seed, gaps))
        if count := len(seeds[0]):
            context.notes.append(
                f"The model has {len(points)} points, so {count:,} were found by matching the photos."
            )
    return torch.cat([part[0] for part in parts]), torch.cat([part[1] for part in parts])


def _point_colors(context: Context, points: Tensor) -> Tensor:
    """The model's, unless most are one colour, which writers give to points whose colour they do not know."""
    colors = context.dataset.scene.colors.clone()
    if len(colors):
        blank = (colors - colors.median(0).values.short()).abs().amax(1) <= SAME_COLOR
        if blank.float().mean() > 0.5:
            colors[blank] = seen_colors(context.dataset, points[blank])
            context.notes.append(
                f"{blank.sum():,} points had one colour, so they took theirs from the photos."
            )
    return colors
