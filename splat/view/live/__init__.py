"""The live viewer: our own frames, in a browser, through viser."""

from splat.view.live.follow import view
from splat.view.live.server import LOOPBACK, check_server
from splat.view.live.training import TrainingViewer

__all__ = ["LOOPBACK", "TrainingViewer", "check_server", "view"]
