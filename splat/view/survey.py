"""The lie of a scene: which way is up, what its subject is, and where to see it from."""

from typing import NamedTuple

import numpy as np

from splat.camera import Camera
from splat.lens import Floats
from splat.view.model import Model
from splat.view.orbit import orbit
from splat.view.poses import Poses, find_subject, find_up, looking, unit


class Survey(NamedTuple):
    """In the model's frame."""

    up: Floats  # a unit vector
    subject: Floats  # the point to turn about; `camera` looks at it
    camera: Camera  # a level pinhole with a good first view


def survey(model: Model) -> Survey:
    if not model.cameras:
        up, center = np.array([0.0, -1, 0]), np.array([0.0, -1, -3])
        return Survey(
            up, np.zeros(3), looking(Camera(960, 720, 770, 770, 480, 360), center, -unit(center), up)
        )
    cameras = list(model.cameras.values())
    (camera,), poses = orbit(cameras, 1), Poses.of(cameras)
    poses = poses.turned_upright() if poses.lie_sideways else poses
    subject = find_subject(poses)
    if subject is None:
        subject = camera.center.numpy() + camera.world_to_camera[2, :3].numpy()
    return Survey(find_up(poses), subject, camera)
