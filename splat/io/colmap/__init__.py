"""COLMAP's sparse models, binary and text."""

from splat.io.colmap.read import find_models, read_model
from splat.io.colmap.write import write_model

__all__ = ["find_models", "read_model", "write_model"]
