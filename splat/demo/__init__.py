"""The scene that `splat train` uses when it is given no data: a ray-traced still life in a painted rotunda.

It shares no code with the splat renderer, and surrounds the camera, so any lens can photograph it.
"""

from splat.demo.capture import demo_cameras, demo_folder, demo_scene, write_demo
from splat.demo.tracer import trace

__all__ = ["demo_cameras", "demo_folder", "demo_scene", "trace", "write_demo"]
