"""A smooth, upright loop that keeps to the viewpoints that a capture covers. Splats fall apart elsewhere."""

import math
from collections import Counter
from collections.abc import Sequence

import numpy as np

from splat.camera import Camera
from splat.lens import Floats
from splat.view.poses import Poses, find_subject, find_up, looking, unit

_WIDEST_GAP = math.radians(75)  # that a full turn will cross without a photo
_SMOOTHING = math.radians(25)  # of azimuth, over which the cameras' heights and distances are averaged
_STEEPEST = math.radians(85)  # at the pole, upright means nothing


def orbit(cameras: Sequence[Camera], frames: int) -> list[Camera]:
    """Pinhole cameras along a closed path: the last frame leads back to the first."""
    poses, lens = Poses.of(cameras), _perspective(cameras)
    panoramic = all(camera.model == "equirectangular" for camera in cameras)
    if not panoramic and poses.lie_sideways:
        poses, lens = poses.turned_upright(), _pinhole(lens.height, lens.width, lens.fx)
    up = find_up(poses)
    subject = None if panoramic else find_subject(poses)
    compass = _Compass(up)
    phase = np.linspace(0, math.tau, frames, endpoint=False)
    if subject is None:
        centers, forwards = _wander(poses.centers, phase), _look_around(poses, compass, phase, panoramic)
    else:
        centers = subject + _circle(poses.centers - subject, compass, phase)
        forwards = unit(subject - centers)
    return [looking(lens, center, forward, up) for center, forward in zip(centers, forwards, strict=True)]


class _Compass:
    """Azimuth and elevation about `up`."""

    def __init__(self, up: Floats) -> None:
        east = unit(np.cross(np.eye(3)[np.abs(up).argmin()], up))
        self._axes = np.stack([np.cross(up, east), east, up])

    def angles(self, vectors: Floats) -> tuple[Floats, Floats]:
        north, east, height = self._axes @ vectors.T
        return np.arctan2(east, north), np.arctan2(height, np.hypot(north, east))

    def directions(self, azimuth: Floats, elevation: Floats) -> Floats:
        elevation = np.clip(elevation, -_STEEPEST, _STEEPEST)
        level = np.cos(elevation)
        return np.stack([level * np.cos(azimuth), level * np.sin(azimuth), np.sin(elevation)], 1) @ self._axes


def _circle(offsets: Floats, compass: _Compass, phase: Floats) -> Floats:
    """Offsets from the subject, at the height and distance of the cameras on each side of it."""
    azimuths, elevations = compass.angles(offsets)
    azimuth, sways = _sweep(azimuths, phase)
    weights = np.exp(np.cos(azimuth[:, None] - azimuths) / _SMOOTHING**2)  # (frames, cameras)
    weights /= weights.sum(1, keepdims=True)
    elevation = weights @ elevations
    if sways:  # out along the top and back along the bottom, so that it never comes to a stop
        deviation = (weights * np.abs(elevations - elevation[:, None])).sum(1)
        elevation += deviation / 2 * np.cos(phase)  # half of it cannot pass the highest or lowest camera
    return compass.directions(azimuth, elevation) * (weights @ np.linalg.norm(offsets, axis=1))[:, None]


def _look_around(poses: Poses, compass: _Compass, phase: Floats, panoramic: bool) -> Floats:
    headings, pitches = compass.angles(poses.forwards)
    if panoramic:
        return compass.directions(headings[0] + phase, np.zeros_like(phase))
    return compass.directions(_sweep(headings, phase)[0], np.full_like(phase, np.median(pitches)))


def _sweep(azimuths: Floats, phase: Floats) -> tuple[Floats, bool]:
    """A full turn if the azimuths go all round. Otherwise a sway across their arc, and True."""
    ordered = np.sort(azimuths)
    gaps = np.diff(ordered, append=ordered[0] + math.tau)
    if gaps.max() <= _WIDEST_GAP:
        return azimuths[0] + phase, False
    start = ordered[(gaps.argmax() + 1) % len(ordered)]
    low, high = start + np.quantile((azimuths - start) % math.tau, (0.05, 0.95))
    return (low + high) / 2 + (high - low) / 2 * np.sin(phase), True


def _wander(centers: Floats, phase: Floats) -> Floats:
    """An ellipse among the cameras nearest the middle. A wider one could cut a corner through a wall."""
    middle = centers[np.linalg.norm(centers - np.median(centers, 0), axis=1).argmin()]
    near = centers[np.argsort(np.linalg.norm(centers - middle, axis=1))[: len(centers) // 2 + 1]]
    variances, axes = np.linalg.eigh(np.cov(near.T, bias=True))
    _, minor, major = (axes * np.sqrt(variances.clip(0))).T
    return near.mean(0) + np.outer(np.sin(phase), major) + np.outer(np.cos(phase), minor)


def _perspective(cameras: Sequence[Camera]) -> Camera:
    """The commonest photo's size and focal length. Wider lenses give way to a view of 90°."""
    kinds = [(camera.model, camera.width, camera.height) for camera in cameras]
    ((commonest, _),) = Counter(kinds).most_common(1)
    model, width, height = commonest
    if model == "equirectangular":
        width, height = max(1, width // 2), max(1, width * 3 // 8)
    focal = float(np.median([c.fx for c, kind in zip(cameras, kinds, strict=True) if kind == commonest]))
    return _pinhole(width, height, focal if model == "pinhole" else max(focal, max(width, height) / 2))


def _pinhole(width: int, height: int, focal: float) -> Camera:
    return Camera(width, height, focal, focal, width / 2, height / 2)
