"""A scene that trains in a second."""

from splat.camera import Camera
from splat.demo import demo_cameras, write_demo

WIDTH, HEIGHT, PHOTOS = 48, 36, 9
QUICK = ("steps=20", "max_splats=1000", "device=cpu")


def write_tiny_scene(folder):
    lens = Camera(WIDTH, HEIGHT, 45, 45, 24, 18, distortion="opencv", coefficients=(-0.08, 0.02, 0, 0))
    write_demo(folder, demo_cameras(PHOTOS, lens))
    return folder
