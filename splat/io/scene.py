"""Loads a capture: finds its model and photos, pairs them, and says what it left out."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from splat.camera import Camera
from splat.errors import UserError
from splat.io.colmap import find_models, read_model, read_tracks
from splat.io.colmap.cameras import to_camera
from splat.io.colmap.records import CameraRecord, Reconstruction, pose_to_matrix
from splat.io.convert import check_request, convert
from splat.io.fit import ForeignCamera
from splat.io.names import count_photos, listing, match_photos, relative_name
from splat.io.photos import PhotoFile, UnreadablePhoto, inspect_photo
from splat.io.resample import Resampler
from splat.lens import Floats
from splat.scene import Scene, View

_NAMES_SHOWN = 20
_FEW_REGISTERED = 0.8  # of the photos on disk

Skipped = defaultdict[str, list[str]]  # reason -> names


class _Shot(NamedTuple):
    record: CameraRecord
    source: Camera | ForeignCamera
    world_to_camera: Floats


def load_scene(
    path: str | Path, *, downscale: float = 1, camera: str = "auto", distortion: str = "auto"
) -> Scene:
    """Reads a COLMAP scene. Photos are checked now, and decoded when a view's `load` is called.

    `downscale` averages photos by area to round(size / downscale). A `camera` or `distortion` other than
    `auto` resamples them to that lens. `Scene.notes` lists what was skipped, chosen or converted.
    """
    check_request(camera, distortion)
    if not 1 <= downscale < math.inf:
        raise UserError(f"downscale={downscale} must be a number from 1 up")
    folder = Path(path)
    if not folder.is_dir():
        problem = "is a file" if folder.exists() else "does not exist"
        raise UserError(f"{folder} {problem}; give the folder that holds images/ and sparse/")

    model_folder, *smaller = find_models(folder)
    model = read_model(model_folder)
    if not model.images:
        raise UserError(f"the model in {model_folder} has no registered images; run COLMAP's mapper again")
    notes = []
    if smaller:
        notes.append(
            f"Using {model_folder}, the largest of {len(smaller) + 1} models, with {len(model.images)} "
            "images; give another model's folder to use that one"
        )

    skipped: Skipped = defaultdict(list)
    shots = _usable_shots(model, model_folder, skipped)
    sources = {shot.record: shot.source for shot in shots.values()}
    conversions = {record: convert(source, camera, distortion) for record, source in sources.items()}
    notes += sorted({conversion.note for conversion in conversions.values() if conversion.note})
    files = _inspect(shots, _find_photos(folder, list(shots), notes), skipped) if shots else {}
    reasons = [
        f"{len(names)} of {len(model.images)} photos {why}: {_some(names)}" for why, names in skipped.items()
    ]
    if not files:
        raise UserError(f"{folder} has no usable photo. {'. '.join(reasons)}")
    notes += [f"Skipped {reason}" for reason in reasons]
    on_disk = count_photos({file.path.parent for file in files.values()})
    if len(model.images) < _FEW_REGISTERED * on_disk:
        notes.append(f"Only {len(model.images)} of the {on_disk} photos on disk are registered in the model")

    groups = {(shots[name].record, file.size) for name, file in files.items()}
    resamplers = {(record, size): Resampler(conversions[record], size, downscale) for record, size in groups}
    views = []
    for name, file in files.items():
        resampler = resamplers[shots[name].record, file.size]
        posed = replace(resampler.camera, world_to_camera=torch.from_numpy(shots[name].world_to_camera))
        views.append(View(name, posed, partial(resampler.load, file)))

    finite = np.asarray(np.isfinite(model.points.positions).all(axis=1))
    if not finite.all():
        notes.append(f"Dropped {(~finite).sum()} of {finite.size} points whose position is not finite")
    points, colors = (torch.from_numpy(array[finite]) for array in model.points)
    image_ids = {relative_name(image.name): image.id for image in model.images}
    tracks = partial(_tracks, model_folder.absolute(), {name: image_ids[name] for name in files}, finite)
    return Scene(tuple(views), points, colors, tuple(notes), tracks)


def _tracks(folder: Path, image_ids: dict[str, int], kept: NDArray[np.bool_]) -> dict[str, torch.Tensor]:
    """Renumbered for the points that were kept."""
    if len(set(image_ids.values())) < len(image_ids):
        raise UserError(f"the model in {folder} gives two images the same id; export it again")
    tracks, new_rows = read_tracks(folder), kept.cumsum() - 1
    if any(rows[-1] >= len(kept) for rows in tracks.values()):
        raise UserError(f"the model in {folder} has changed since it was loaded; load it again")
    named = {name: tracks[image_id] for name, image_id in image_ids.items() if image_id in tracks}
    return {name: torch.from_numpy(new_rows[rows[kept[rows]]]) for name, rows in named.items()}


def _usable_shots(model: Reconstruction, folder: Path, skipped: Skipped) -> dict[str, _Shot]:
    """The images whose camera and pose make sense, in order of name."""
    images = {relative_name(image.name): image for image in model.images}
    if len(images) < len(model.images):
        ((name, _),) = Counter(relative_name(image.name) for image in model.images).most_common(1)
        raise UserError(f"the model in {folder} has two images named {name}; remove or rename one")
    sources: dict[CameraRecord, Camera | ForeignCamera] = {}
    shots = {}
    for name, image in sorted(images.items()):
        record, pose = model.cameras[image.camera_id], pose_to_matrix(image.pose)
        try:
            sources[record] = sources.get(record) or to_camera(record)
        except UserError as error:
            skipped[f"whose camera is unusable ({error})"].append(name)
            continue
        if np.isfinite(pose).all():
            shots[name] = _Shot(record, sources[record], pose)
        else:
            skipped["whose pose is not finite"].append(name)
    return shots


def _photo_folders(folder: Path) -> Iterator[Path]:
    """Where photos may lie, best first. `folder` may be the scene's, or one on the way to its model."""
    roots = [folder.resolve() if ".." in folder.parts else folder.absolute()]
    if roots[0].parent.name.lower() == "sparse":
        roots.append(roots[0].parent)
    while roots[-1].name.lower() in ("sparse", "colmap"):
        roots.append(roots[-1].parent)
    for root in roots:
        matches = (
            (re.fullmatch(r"images(?:_(\d+))?", name.lower()), path) for name, path in listing(root).items()
        )
        yield from (
            path for _, path in sorted((int(match[1] or 0), path) for match, path in matches if match)
        )
        yield root


def _find_photos(folder: Path, names: list[str], notes: list[str]) -> dict[str, Path]:
    """Takes the first folder that has most of the photos, so that one missing file costs no resolution."""
    best: dict[str, Path] = {}
    for candidate in _photo_folders(folder):
        if len(found := match_photos(candidate, names)) > len(best):
            best, chosen = found, candidate
        if 2 * len(best) > len(names):
            break
    if not best:
        raise UserError(
            f"{folder}: none of the model's photos, such as {names[0]}, is in images/; put them there"
        )
    if chosen.name.lower() != "images":
        notes.append(f"Using the photos in {chosen}")
    return best


def _inspect(shots: dict[str, _Shot], paths: dict[str, Path], skipped: Skipped) -> dict[str, PhotoFile]:
    files = {}
    with ThreadPoolExecutor(torch.get_num_threads()) as pool:
        pending = {
            name: pool.submit(inspect_photo, paths[name], (shot.record.width, shot.record.height))
            for name, shot in shots.items()
            if name in paths
        }
        for name in shots:
            if name not in pending:
                skipped["that are missing"].append(name)
                continue
            try:
                files[name] = pending[name].result()
            except UnreadablePhoto as error:
                skipped["that cannot be decoded"].append(f"{name} ({error.cause})")
    return files


def _some(names: list[str]) -> str:
    more = f" and {len(names) - _NAMES_SHOWN} more" if len(names) > _NAMES_SHOWN else ""
    return ", ".join(names[:_NAMES_SHOWN]) + more
